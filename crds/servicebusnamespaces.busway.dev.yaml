# Generated from the types by `busway crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: servicebusnamespaces.busway.dev
spec:
  group: busway.dev
  names:
    kind: ServiceBusNamespace
    plural: servicebusnamespaces
    shortNames:
    - sbns
    singular: servicebusnamespace
    categories:
    - servicebus
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'A Service Bus namespace: on Azure, or a broker in the cluster, as its class says.'
        properties:
          spec:
            description: The namespace's class and tier.
            properties:
              className:
                description: 'The ServiceBusClass. Default: the default class. Pinned once provisioned.'
                maxLength: 253
                minLength: 1
                type: string
              deletionPolicy:
                description: 'What deleting this object, or one under it, does. Default: the class''s.'
                enum:
                - DeleteIfEmpty
                - Delete
                - Retain
                type: string
              guests:
                description: 'Not supported yet: only objects in the same Kubernetes namespace may use this one.'
                x-kubernetes-preserve-unknown-fields: true
              messagingUnits:
                description: 'Premium only: 1, 2, 4, 8 or 16 times the partitions. Unset: one for each partition at first, then left as found.'
                format: int32
                minimum: 0
                type: integer
                maximum: 2147483647
                enum:
                - 1
                - 2
                - 4
                - 8
                - 16
                - 32
                - 64
              partitions:
                description: 'Premium only, and fixed at creation. Default: 1.'
                format: int32
                minimum: 0
                type: integer
                maximum: 2147483647
                enum:
                - 1
                - 2
                - 4
              tier:
                description: 'Sets the limits, which are the same on every backend. It cannot change to or from Premium. Default: Standard.'
                enum:
                - Basic
                - Standard
                - Premium
                type: string
                default: Standard
            type: object
            default: {}
          status:
            description: What the operator last saw.
            properties:
              binding:
                description: A copy of the annotation busway.dev/binding, which restores it after a `kubectl replace`.
                type: string
              conditions:
                default: []
                description: Ready, and while they are true, Reconciling (it will clear by itself) or Stalled (a person has to act).
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The value, the limit and the fix.
                      type: string
                    observedGeneration:
                      description: The metadata.generation that this condition describes.
                      format: int64
                      type: integer
                    reason:
                      description: One word from a fixed list.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: Ready, Reconciling or Stalled.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              host:
                description: The host that applications connect to. ServiceBusNamespace only.
                type: string
              observedGeneration:
                description: The metadata.generation that this status describes.
                format: int64
                type: integer
              provisioned:
                description: Whether the object stands for something that exists. While false, its fixed settings can still be edited.
                type: boolean
              secretName:
                description: The Secret that holds the connection details. RoleAssignment only.
                type: string
            type: object
            default:
              observedGeneration: -1
        required:
        - spec
        title: ServiceBusNamespace
        type: object
        x-kubernetes-validations:
        - rule: self.spec.?partitions.orValue(1) == oldSelf.spec.?partitions.orValue(1) || !oldSelf.?status.?provisioned.orValue(true)
          message: 'spec.partitions is immutable: set it back, or declare a new object and move to it'
        - rule: (self.spec.?tier.orValue('') == 'Premium') == (oldSelf.spec.?tier.orValue('') == 'Premium') || !oldSelf.?status.?provisioned.orValue(true)
          message: 'spec.tier, to or from Premium, is immutable: set it back, or declare a new object and move to it'
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Tier
      type: string
      jsonPath: .spec.tier
    - name: Host
      type: string
      jsonPath: .status.host
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
