# Scrapes `perfweir web`, which runs beside each aggregator:
#   perfweir web --listen HOST:9947 --token-file perfweir.token
# Give them all the same token file, and put a copy beside this one. docs/web.md lists the metrics.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - prometheus-rules.yml
  - prometheus-alerts.yml

# A scrape gives one window, so there is one for whole jobs and one for the recent past of those that run.
scrape_configs:
  - job_name: perfweir
    params: {window: [total]}
    authorization: &token
      credentials_file: perfweir.token
    static_configs: &servers
      # Each by the HOST of its --listen, its address, or a name given to --allow-host.
      - targets: ["127.0.0.1:9947"]

  - job_name: perfweir-recent
    params: {window: [recent]}
    authorization: *token
    static_configs: *servers
    metric_relabel_configs:
      # The aggregator's own metrics come with the other scrape.
      - {source_labels: [window], regex: .+, action: keep}
