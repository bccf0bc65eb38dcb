# A Collector between a fleet and a Pyroscope cluster; see fleets.md.
#   otelcol --feature-gates=service.profilesSupport --config fleet-collector.yaml
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN} # such as 0.0.0.0:4317
        tls:
          cert_file: ${env:TLS_DIR}/server.pem
          key_file: ${env:TLS_DIR}/server.key
          client_ca_file: ${env:TLS_DIR}/ca.pem # a device must have a certificate
          reload_interval: 1h
        keepalive:
          server_parameters:
            # Spreads the fleet over new Collectors. Each reconnection costs a device a handshake.
            max_connection_age: 1h
            max_connection_age_grace: 1m

exporters:
  otlp_grpc:
    endpoint: ${env:PYROSCOPE} # its distributors, such as dns:///distributor.pyroscope:4040
    tls:
      insecure: true
    headers:
      X-Scope-OrgID: devices
    # With no queue and no retries here, a device hears of a failure and keeps its profile.
    sending_queue:
      enabled: false
    retry_on_failure:
      enabled: false

service:
  telemetry:
    metrics:
      level: none
  pipelines:
    profiles:
      receivers: [otlp]
      exporters: [otlp_grpc]
