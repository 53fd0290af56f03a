apiVersion: apps/v1
kind: Deployment
metadata:
  name: relatum
spec:
  selector:
    matchLabels: { app: relatum }
  strategy:
    # A rollout cannot count on a spare GPU.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  template:
    metadata:
      labels: { app: relatum }
    spec:
      # Otherwise the Service named relatum would set RELATUM_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 135
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: relatum
          image: relatum:gpu # Push it to your registry, and name it here.
          ports:
            - { name: http, containerPort: 8000 }
          env:
            - name: RELATUM_API_KEY
              valueFrom:
                secretKeyRef: { name: relatum, key: api-key }
            # Each worker takes a GPU, so keep this equal to the nvidia.com/gpu below.
            - { name: RELATUM_WORKERS, value: "1" }
            # The Redis in cameras/. A file in each pod would give a camera several memories.
            - name: RELATUM_MEMORY
              valueFrom:
                secretKeyRef: { name: relatum-memory, key: url, optional: true }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 8Gi, nvidia.com/gpu: 1 }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          startupProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # Lets the Service stop routing here before the server stops listening.
            preStop:
              exec: { command: [sleep, "5"] }
