# Stripe and GitHub in front of your services.
#
#   export STRIPE_WEBHOOK_SECRET=whsec_... GITHUB_WEBHOOK_SECRET=...
#   hookwheel apply -f stripe-and-github.yaml
#   hookwheel channel get stripe      # shows the URL to give to Stripe
version: 1
owner: platform

channels:
  - name: stripe
    verification:
      provider: stripe
      secrets:
        - {env: STRIPE_WEBHOOK_SECRET}
  - name: github
    verification:
      provider: github
      secrets:
        - {env: GITHUB_WEBHOOK_SECRET}

endpoints:
  - name: billing
    channels: [stripe]
    url: https://billing.example.com/hooks/stripe
    event_types: [invoice.*, checkout.session.completed]
    # Signs each attempt anew as Stripe does, so the handler needs no change.
    signature_header: Stripe-Signature
    secret: {env: STRIPE_WEBHOOK_SECRET}
    retry:
      preset: extended

  - name: deploys
    channels: [github]
    url: https://deploys.example.com/hooks/github
    event_types: [push]
    filter: body.ref == "refs/heads/main"
    ordering: fifo
    timeout: 20s
