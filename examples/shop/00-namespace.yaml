# The file's name sorts first, so that kubectl makes the namespace before what goes in it.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    pod-security.kubernetes.io/enforce: restricted
