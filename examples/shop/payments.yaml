apiVersion: busway.dev/v1alpha1
kind: Queue
metadata:
  name: payments
  namespace: shop
spec:
  busRef: {name: bus}
  lockDuration: 30s # or PT30S
  maxDeliveryCount: 3 # then the message moves to the dead-letter queue
