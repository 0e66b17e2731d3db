# A cluster of CPUs. Every request needs a token.
# Set KBEXPAND_TOKEN and RAY_AUTH_TOKEN on each node before `ray start`, then:
#   serve deploy serve_configs/cluster.yaml
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: 8000
applications:
  - name: kbexpand
    import_path: kbexpand.service.app:build
    args:
      kb: /data/kb # A path that every node sees, or s3://BUCKET/FOLDER.
    deployments:
      - name: Gateway
        num_replicas: 2
      - name: Linker
        ray_actor_options: {num_cpus: 2}
        autoscaling_config:
          min_replicas: 2
          max_replicas: 8
          target_ongoing_requests: 4
          upscale_delay_s: 10
          downscale_delay_s: 300
      - name: LightLinker # What it has no room for goes to the Linkers.
        num_replicas: 2
      - name: Registrar
        ray_actor_options: {num_cpus: 1}
        autoscaling_config:
          min_replicas: 1
          max_replicas: 2 # Commits take turns, so more of them only add encoding.
          target_ongoing_requests: 8
          upscale_delay_s: 10
          downscale_delay_s: 300
