# No className: the cluster's default class decides between Azure and a broker in the cluster.
apiVersion: busway.dev/v1alpha1
kind: ServiceBusNamespace
metadata:
  name: bus
  namespace: shop
spec:
  tier: Standard # Basic has no topics
