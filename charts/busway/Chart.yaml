apiVersion: v2
name: busway
description: Azure Service Bus from Kubernetes manifests, on Azure or on a broker in the cluster
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [azure, service-bus, messaging, amqp, operator]
annotations:
  artifacthub.io/license: Apache-2.0
