# A cluster whose nodes all see the knowledge base at one path. Every request needs the token.
# Set KBEXPAND_TOKEN on each node before `ray start`, then:
#   serve deploy serve_configs/cluster.yaml
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: 8000
applications:
  - name: kbexpand
    import_path: kbexpand.service.app:build
    args:
      kb: /data/kb
    deployments:
      - name: Linker
        num_replicas: 2
        ray_actor_options: {num_cpus: 2}
      - name: Registrar
        num_replicas: 1
        ray_actor_options: {num_cpus: 1}
