# It scales on whichever metric asks for more. The queue metric needs the Prometheus adapter;
# without the adapter, remove it, or the autoscaler will never scale down.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: relatum
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: relatum }
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
    - type: Pods
      pods:
        metric: { name: relatum_queue_depth }
        target: { type: AverageValue, averageValue: "8" }
