# Runs examples/scheduler in three pods, of which one leads.
# docs/operations.md gives the reason for each setting.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  replicas: 3
  selector:
    matchLabels:
      app: scheduler
  template:
    metadata:
      labels:
        app: scheduler
    spec:
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app: scheduler
      containers:
        - name: scheduler
          image: registry.example.com/scheduler:1 # your build of examples/scheduler
          command: [/scheduler]
          args:
            - -servers=zk-0.zk:2181,zk-1.zk:2181,zk-2.zk:2181
            - -listen=:8080
            - -session-file=/run/tenure/session
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 2
            failureThreshold: 20
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
            terminationGracePeriodSeconds: 2
          volumeMounts:
            - name: session
              mountPath: /run/tenure
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
      volumes:
        - name: session
          emptyDir: {}
