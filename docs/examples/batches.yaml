# Orders go to a warehouse in batches. batch-receiver.py can be the recipient.
version: 1
owner: orders

channels:
  - name: orders
    publish_only: true

endpoints:
  - name: warehouse
    channels: [orders]
    url: https://warehouse.example.com/events
    batch:
      max_events: 500
      max_wait: 200ms
