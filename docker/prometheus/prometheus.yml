global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

# Compose answers a service's name with every container's address, so scaled services are found too.
scrape_configs:
  - job_name: h2n-api
    dns_sd_configs:
      - {names: [api], type: A, port: 8000, refresh_interval: 10s}
  - job_name: h2n-trainer
    dns_sd_configs:
      - {names: [trainer], type: A, port: 8000, refresh_interval: 10s}
