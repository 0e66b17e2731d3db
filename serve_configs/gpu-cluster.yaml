# UNTESTED on GPUs. Every request needs a token.
# Set KBEXPAND_TOKEN and RAY_AUTH_TOKEN on each node before `ray start`, then:
#   serve deploy serve_configs/gpu-cluster.yaml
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
        ray_actor_options: {num_cpus: 2, num_gpus: 0.25} # Finding candidates takes CPUs, so four replicas share a GPU.
        autoscaling_config:
          min_replicas: 2
          max_replicas: 14
          target_ongoing_requests: 4
          upscale_delay_s: 10
          downscale_delay_s: 300
      - name: LightLinker # What it has no room for goes to the Linkers.
        num_replicas: 2
        ray_actor_options: # It reserves no GPU, so it must not see those of its node.
          num_cpus: 0
          runtime_env: {env_vars: {CUDA_VISIBLE_DEVICES: ""}}
      - name: Registrar
        ray_actor_options: {num_cpus: 1, num_gpus: 0.25}
        autoscaling_config:
          min_replicas: 1
          max_replicas: 2 # Commits take turns, so more of them only add encoding.
          target_ongoing_requests: 8
          upscale_delay_s: 10
          downscale_delay_s: 300
