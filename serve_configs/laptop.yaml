# One machine, reachable only from itself. Set KBEXPAND_TOKEN before `ray start`, then:
#   serve deploy serve_configs/laptop.yaml
http_options:
  host: 127.0.0.1
  port: 8000
applications:
  - name: kbexpand
    import_path: kbexpand.service.app:build
    args:
      kb: /data/kb # An absolute path.
      open_reads: true
      threads: 2
