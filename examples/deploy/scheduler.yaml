# Runs examples/scheduler in three pods, of which one leads.
# docs/operations.md says how to use it.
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
      # On SIGTERM the leader stops its work and then hands over. If the kubelet has to kill
      # it, the next pod waits for the session to expire.
      terminationGracePeriodSeconds: 30
      # Spread the pods, so that a standby survives the leader's node.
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
          # A shell in front of the program might not pass SIGTERM on.
          command: [/scheduler]
          args:
            - -servers=zk-0.zk:2181,zk-1.zk:2181,zk-2.zk:2181
            - -listen=:8080
            - -session-file=/run/tenure/session
          ports:
            - name: http
              containerPort: 8080
          # The program answers nothing until it has connected, and gives up after 30 s.
          # This holds off the liveness probe for 40 s.
          startupProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 2
            failureThreshold: 20
          # This passes while the Session is connected, also on a standby.
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
          # This fails if work has not stopped within a session timeout of its term's end.
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
            # Work that ignores its context will ignore SIGTERM too.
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
        # The session file must outlast a container, and belong to one pod.
        - name: session
          emptyDir: {}
