# Sends two orders with the checkout's key, then reads the large one with fulfilment's.
apiVersion: batch/v1
kind: Job
metadata:
  name: shop-app
  namespace: shop
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: checkout
          image: shop-app:0.1.0
          args: [/bus, send, "40", "250"]
          volumeMounts: [{name: checkout-bus, mountPath: /bus}]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: fulfilment
          image: shop-app:0.1.0
          args: [/bus, receive, --subscription, large-orders]
          volumeMounts: [{name: fulfilment-bus, mountPath: /bus}]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: checkout-bus
          secret: {secretName: checkout-bus}
        - name: fulfilment-bus
          secret: {secretName: fulfilment-bus}
