# One machine, reachable only from itself. Set KBEXPAND_TOKEN and RAY_AUTH_TOKEN before `ray start`, then:
#   serve deploy serve_configs/laptop.yaml
http_options:
  host: 127.0.0.1
  port: 8000
applications:
  - name: kbexpand
    import_path: kbexpand.service.app:build
    args:
      kb: /data/kb # An absolute path, or s3://BUCKET/FOLDER.
      open_reads: false # With true, whoever reaches the port can link and read with no token.
      threads: 2
    deployments:
      - name: Linker
        autoscaling_config:
          min_replicas: 1
          max_replicas: 2
          target_ongoing_requests: 8
          upscale_delay_s: 10
          downscale_delay_s: 120
