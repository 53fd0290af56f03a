# Camera memory, which every pod shares. Only a bundle with a memory model needs it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: relatum-memory
spec:
  serviceName: relatum-memory
  selector:
    matchLabels: { app: relatum-memory }
  template:
    metadata:
      labels: { app: relatum-memory }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: redis:7
          command: [redis-server]
          args:
            - --dir
            - /data
            - --appendonly
            - "yes"
            - --maxmemory-policy
            - noeviction
            - --requirepass
            - $(PASSWORD)
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: { name: relatum-memory, key: password }
          ports:
            - { name: redis, containerPort: 6379 }
          # A full camera's entries are 1.6 MB, and there may be 1,000 cameras.
          resources:
            requests: { cpu: 100m, memory: 512Mi }
            limits: { memory: 4Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          readinessProbe:
            tcpSocket: { port: redis }
          volumeMounts:
            - { name: cameras, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: cameras
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
