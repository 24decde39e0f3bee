# Scrapes `perfweir web`, which runs beside each aggregator:
#   perfweir web --listen HOST:9947 --token-file perfweir.token
# Give them all the same token file, and put a copy beside this one. docs/web.md lists the metrics.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - prometheus-rules.yml
  - prometheus-alerts.yml

scrape_configs:
  - job_name: perfweir
    authorization:
      credentials_file: perfweir.token
    static_configs:
      # Each by the HOST of its --listen, its address, or a name given to --allow-host.
      - targets: ["127.0.0.1:9947"]
