apiVersion: busway.dev/v1alpha1
kind: Topic
metadata:
  name: orders
  namespace: shop
spec:
  busRef: {name: bus}
---
# Gets a copy of each order whose "total" application property is over 100.
apiVersion: busway.dev/v1alpha1
kind: Subscription
metadata:
  name: large-orders
  namespace: shop
spec:
  topicRef: {name: orders}
  rules:
    - name: large
      sqlFilter: total > 100
---
# No rules: gets a copy of every order.
apiVersion: busway.dev/v1alpha1
kind: Subscription
metadata:
  name: all-orders
  namespace: shop
spec:
  topicRef: {name: orders}
