apiVersion: v1
kind: Service
metadata:
  name: relatum-memory
spec:
  clusterIP: None
  selector: { app: relatum-memory }
  ports:
    - { name: redis, port: 6379 }
