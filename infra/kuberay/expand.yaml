# UNTESTED on Kubernetes. Set the image and the bucket; see infra/README.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: kbexpand-expand
spec:
  entrypoint: >-
    kbexpand expand s3://your-bucket/corpus --kb s3://your-bucket/kb
    --model s3://your-bucket/model --workers 4
  backoffLimit: 2 # Each retry gets a new cluster, and resumes.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token} # Ray does not start without a token, which this makes KubeRay supply.
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        metadata: &metadata
          labels: {app.kubernetes.io/part-of: kbexpand}
        spec:
          securityContext: &user {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: ray
              image: &image kbexpand:cpu
              securityContext: &unprivileged {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              envFrom: &secrets
                - secretRef: {name: kbexpand-s3}
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          metadata: *metadata
          spec:
            securityContext: *user
            containers:
              - name: ray
                image: *image
                securityContext: *unprivileged
                envFrom: *secrets
                resources:
                  limits: {cpu: "4", memory: 8Gi}
  submitterPodTemplate: # KubeRay's default lacks the label that the network policy admits.
    metadata: *metadata
    spec:
      restartPolicy: Never
      securityContext: *user
      containers:
        - name: submitter
          image: *image
          securityContext: *unprivileged
          resources:
            limits: {cpu: "1", memory: 1Gi}
