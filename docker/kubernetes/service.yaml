apiVersion: v1
kind: Service
metadata:
  name: relatum
spec:
  selector: { app: relatum }
  ports:
    - { name: http, port: 80, targetPort: http }
