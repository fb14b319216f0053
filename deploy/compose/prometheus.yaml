global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [../monitoring/alerts.yaml]

scrape_configs:
  # The name has an address for each container of `--scale keyrail=N`.
  - job_name: keyrail
    dns_sd_configs:
      - {names: [keyrail], type: A, port: 9464, refresh_interval: 5s}
