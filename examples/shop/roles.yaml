# Each RoleAssignment makes a key with just these rights, and writes it to a Secret.
apiVersion: busway.dev/v1alpha1
kind: RoleAssignment
metadata:
  name: checkout
  namespace: shop
spec:
  roles: [Sender]
  scope: {kind: Topic, name: orders}
  principal:
    sharedAccessKey: {}
  secretName: checkout-bus
---
# Service Bus has no keys on subscriptions: a key on the topic reads all of them.
apiVersion: busway.dev/v1alpha1
kind: RoleAssignment
metadata:
  name: fulfilment
  namespace: shop
spec:
  roles: [Receiver]
  scope: {kind: Topic, name: orders}
  principal:
    sharedAccessKey: {}
  secretName: fulfilment-bus
---
apiVersion: busway.dev/v1alpha1
kind: RoleAssignment
metadata:
  name: billing
  namespace: shop
spec:
  roles: [Sender, Receiver]
  scope: {kind: Queue, name: payments}
  principal:
    sharedAccessKey: {}
  secretName: billing-bus
