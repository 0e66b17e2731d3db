# UNTESTED on Kubernetes. Set the image and the bucket; see infra/README.md.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: kbexpand
spec:
  serveConfigV2: |
    proxy_location: EveryNode
    http_options: {host: 0.0.0.0, port: 8000}
    applications:
      - name: kbexpand
        import_path: kbexpand.service.app:build
        args:
          kb: s3://your-bucket/kb
        deployments:
          - name: Linker
            ray_actor_options: {num_cpus: 2}
            autoscaling_config:
              min_replicas: 2
              max_replicas: 8
              target_ongoing_requests: 4
              upscale_delay_s: 10
              downscale_delay_s: 300
          - name: Registrar
            ray_actor_options: {num_cpus: 1}
            autoscaling_config:
              min_replicas: 1
              max_replicas: 2
              target_ongoing_requests: 4
              upscale_delay_s: 10
              downscale_delay_s: 300
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token} # Ray does not start without a token, which this makes KubeRay supply.
    enableInTreeAutoscaling: true
    autoscalerOptions: # For the container that KubeRay adds to the head's pod.
      securityContext: &unprivileged {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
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
              securityContext: *unprivileged
              envFrom: &secrets
                - secretRef: {name: kbexpand-tokens}
                - secretRef: {name: kbexpand-s3}
              resources:
                limits: {cpu: "2", memory: 6Gi}
    workerGroupSpecs:
      - groupName: replicas
        replicas: 2
        minReplicas: 2
        maxReplicas: 5 # Room for every replica above.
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
                  limits: {cpu: "4", memory: 12Gi}
