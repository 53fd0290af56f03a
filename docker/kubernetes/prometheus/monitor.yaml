# For the Prometheus Operator. /metrics is behind the API key, so each scrape carries it.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: relatum
spec:
  selector:
    matchLabels: { app: relatum }
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: 15s
      authorization:
        credentials: { name: relatum, key: api-key }
