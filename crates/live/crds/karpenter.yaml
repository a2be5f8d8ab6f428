# Karpenter's resources, field for field, so that either controller runs on either set of definitions.
parts:
  - &ready {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
  - &age {name: Age, type: date, jsonPath: .metadata.creationTimestamp}

  - &duration {type: string, pattern: '^([0-9]+[smh])+$'}
  - &durationOrNever {type: string, pattern: '^(([0-9]+[smh])+|Never)$'}
  - &time {type: string, format: date-time}

  - &quantities
    type: object
    additionalProperties:
      anyOf: [{type: integer}, {type: string}]
      x-kubernetes-int-or-string: true
      pattern: '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'

  - &labelKey
    type: string
    maxLength: 316
    pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$'
  - &labelValue {type: string, maxLength: 63, pattern: '^([A-Za-z0-9]([-\w.]*[A-Za-z0-9])?)?$'}

  - &conditions
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [type]
    items:
      type: object
      required: [type, status, lastTransitionTime]
      properties:
        type: {type: string, maxLength: 316}
        status: {type: string, enum: ["True", "False", Unknown]}
        reason: {type: string, maxLength: 1024}
        message: {type: string, maxLength: 32768}
        lastTransitionTime: *time
        observedGeneration: {type: integer, format: int64, minimum: 0}

  - &taints
    type: array
    x-kubernetes-list-type: atomic
    items:
      type: object
      required: [key, effect]
      properties:
        key: *labelKey
        value: *labelValue
        effect: {type: string, enum: [NoSchedule, PreferNoSchedule, NoExecute]}
        timeAdded: *time

  - &nodeClassRef
    description: The node class that holds the provider's settings.
    type: object
    required: [group, kind, name]
    properties:
      group: {type: string, minLength: 1, pattern: '^[^/]*$'}
      kind: {type: string, minLength: 1}
      name: {type: string, minLength: 1}

  - &localReference {type: object, required: [name], properties: {name: {type: string, minLength: 1}}}

  - &comparison
    key:
      <<: *labelKey
      x-kubernetes-validations:
        - rule: self != 'kubernetes.io/hostname'
          message: a node's hostname cannot be required
        - rule: >-
            self in ['karpenter.sh/capacity-type', 'karpenter.sh/nodepool']
            || !self.matches('^([^/]*[.])?karpenter[.]sh/')
          message: labels under karpenter.sh are reserved
    operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte, Lte]}
    values: {type: array, x-kubernetes-list-type: atomic, items: *labelValue}
  - &oneNumber
    rule: >-
      !(self.operator in ['Gt', 'Lt', 'Gte', 'Lte'])
      || (has(self.values) && size(self.values) == 1 && int(self.values[0]) >= 0)
    message: Gt, Lt, Gte and Lte need exactly one whole number

  - &requirements
    description: What a node's labels must satisfy. Entries with the same key all apply.
    type: array
    maxItems: 100
    x-kubernetes-list-type: atomic
    items:
      type: object
      required: [key, operator]
      properties:
        <<: *comparison
        minValues:
          description: The fewest distinct values that a launch must be able to choose from.
          type: integer
          minimum: 1
          maximum: 50
      x-kubernetes-validations:
        - rule: self.operator != 'In' || (has(self.values) && size(self.values) > 0)
          message: In needs at least one value
        - *oneNumber
        - rule: >-
            self.operator != 'In' || !has(self.minValues) || (has(self.values) && size(self.values) >= self.minValues)
          message: minValues exceeds the number of values

  - &nodeSettings
    taints: {<<: *taints, description: Taints that the node keeps.}
    startupTaints: {<<: *taints, description: Taints that an agent removes after start-up. Pods need not tolerate them.}
    expireAfter: {<<: *durationOrNever, default: 720h, description: The age at which the node is replaced.}
    terminationGracePeriod:
      <<: *duration
      description: How long a drain may take before the remaining pods are deleted. Unlimited if absent.

definitions:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: nodepools.karpenter.sh}
    spec:
      group: karpenter.sh
      scope: Cluster
      names: {kind: NodePool, listKind: NodePoolList, singular: nodepool, plural: nodepools, categories: [karpenter]}
      versions:
        - name: v1
          served: true
          storage: true
          subresources:
            status: {}
            scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.nodes}
          additionalPrinterColumns:
            - {name: NodeClass, type: string, jsonPath: .spec.template.spec.nodeClassRef.name}
            - {name: Nodes, type: string, jsonPath: .status.nodes}
            - *ready
            - *age
            - {name: Weight, type: integer, priority: 1, jsonPath: .spec.weight}
            - {name: CPU, type: string, priority: 1, jsonPath: .status.resources.cpu}
            - {name: Memory, type: string, priority: 1, jsonPath: .status.resources.memory}
          schema:
            openAPIV3Schema:
              description: The nodes that may be launched, and the rules for taking them away.
              type: object
              required: [spec]
              properties:
                spec:
                  type: object
                  required: [template]
                  x-kubernetes-validations:
                    - rule: has(self.replicas) == has(oldSelf.replicas)
                      message: replicas cannot be added to or removed from an existing pool
                    - rule: "!has(self.replicas) || !has(self.weight)"
                      message: a pool with replicas takes no weight
                    - rule: "!has(self.replicas) || !has(self.limits) || self.limits.all(name, name == 'nodes')"
                      message: a pool with replicas can limit only nodes
                  properties:
                    template:
                      description: What every NodeClaim of the pool starts from.
                      type: object
                      required: [spec]
                      properties:
                        metadata:
                          type: object
                          properties:
                            annotations: {type: object, additionalProperties: {type: string}}
                            labels:
                              type: object
                              maxProperties: 100
                              x-kubernetes-map-type: atomic
                              additionalProperties: *labelValue
                              x-kubernetes-validations:
                                - rule: "!('kubernetes.io/hostname' in self)"
                                  message: a node's hostname cannot be set
                                - rule: >-
                                    self.all(key, key == 'karpenter.sh/capacity-type'
                                    || !key.matches('^([^/]*[.])?karpenter[.]sh/'))
                                  message: labels under karpenter.sh are reserved
                        spec:
                          type: object
                          required: [nodeClassRef, requirements]
                          properties:
                            <<: *nodeSettings
                            nodeClassRef:
                              <<: *nodeClassRef
                              x-kubernetes-validations:
                                - rule: self.group == oldSelf.group && self.kind == oldSelf.kind
                                  message: the node class's group and kind cannot change
                            requirements:
                              <<: *requirements
                              x-kubernetes-validations:
                                - rule: self.all(entry, entry.key != 'karpenter.sh/nodepool')
                                  message: a pool cannot require karpenter.sh/nodepool
                    disruption:
                      type: object
                      default: {consolidateAfter: 0s}
                      properties:
                        consolidationPolicy:
                          description: Which nodes may be removed or replaced to save money.
                          type: string
                          enum: [WhenEmpty, WhenEmptyOrUnderutilized, Balanced]
                          default: WhenEmptyOrUnderutilized
                        consolidateAfter:
                          <<: *durationOrNever
                          description: How long a node's pods must be unchanged before it is consolidated.
                          default: 0s
                        budgets:
                          description: How many nodes may be disrupted at once. The strictest active budget holds.
                          type: array
                          maxItems: 50
                          x-kubernetes-list-type: atomic
                          default: [{nodes: 10%}]
                          items:
                            type: object
                            required: [nodes]
                            x-kubernetes-validations:
                              - rule: has(self.schedule) == has(self.duration)
                                message: schedule and duration go together
                            properties:
                              nodes: {type: string, default: 10%, pattern: '^([0-9]+|([0-9]{1,2}|100)%)$'}
                              schedule:
                                description: When the budget becomes active, as a cron expression in UTC.
                                type: string
                                pattern: '^\s*(@(annually|yearly|monthly|weekly|daily|midnight|hourly)|\S+(\s+\S+){4})\s*$'
                              duration:
                                description: How long the budget stays active, in hours and minutes.
                                type: string
                                pattern: '^([0-9]+h|[0-9]+m|[0-9]+h[0-9]+m)(0s)?$'
                              reasons:
                                description: The kinds of disruption that the budget counts. All of them if absent.
                                type: array
                                maxItems: 50
                                x-kubernetes-list-type: set
                                items: {type: string, enum: [Underutilized, Empty, Drifted, Unhealthy]}
                    limits: {<<: *quantities, description: The most that the pool's nodes may add up to.}
                    weight:
                      description: Pools with a higher weight are tried first.
                      type: integer
                      format: int32
                      minimum: 1
                      maximum: 100
                    replicas:
                      description: A fixed number of nodes, whatever the demand.
                      type: integer
                      format: int64
                      minimum: 0
                status:
                  type: object
                  properties:
                    conditions: *conditions
                    nodeClassObservedGeneration: {type: integer, format: int64}
                    nodes: {type: integer, format: int64, default: 0}
                    resources: {<<: *quantities, description: The summed capacity of the pool's nodes.}

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: nodeclaims.karpenter.sh}
    spec:
      group: karpenter.sh
      scope: Cluster
      names: {kind: NodeClaim, listKind: NodeClaimList, singular: nodeclaim, plural: nodeclaims, categories: [karpenter]}
      versions:
        - name: v1
          served: true
          storage: true
          subresources: {status: {}}
          additionalPrinterColumns:
            - {name: Type, type: string, jsonPath: '.metadata.labels.node\.kubernetes\.io/instance-type'}
            - {name: Capacity, type: string, jsonPath: '.metadata.labels.karpenter\.sh/capacity-type'}
            - {name: Zone, type: string, jsonPath: '.metadata.labels.topology\.kubernetes\.io/zone'}
            - {name: Node, type: string, jsonPath: .status.nodeName}
            - *ready
            - *age
            - {name: ImageID, type: string, priority: 1, jsonPath: .status.imageID}
            - {name: ID, type: string, priority: 1, jsonPath: .status.providerID}
            - {name: NodePool, type: string, priority: 1, jsonPath: '.metadata.labels.karpenter\.sh/nodepool'}
            - {name: NodeClass, type: string, priority: 1, jsonPath: .spec.nodeClassRef.name}
            - {name: Drifted, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Drifted")].status'}
          schema:
            openAPIV3Schema:
              description: One machine, from the request for it until it is terminated.
              type: object
              required: [spec]
              properties:
                spec:
                  type: object
                  required: [nodeClassRef, requirements]
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: a claim's spec cannot change}
                  properties:
                    <<: *nodeSettings
                    nodeClassRef: *nodeClassRef
                    requirements: *requirements
                    resources:
                      type: object
                      properties:
                        requests: {<<: *quantities, description: What the machine must have room for.}
                status:
                  type: object
                  properties:
                    allocatable: *quantities
                    capacity: *quantities
                    conditions: *conditions
                    imageID: {type: string}
                    lastPodEventTime: {<<: *time, description: When a pod last came to the node or left it.}
                    nodeName: {type: string}
                    providerID: {type: string, description: Joins the claim to its Node.}

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: kwoknodeclasses.karpenter.kwok.sh}
    spec:
      group: karpenter.kwok.sh
      scope: Cluster
      names:
        kind: KWOKNodeClass
        listKind: KWOKNodeClassList
        singular: kwoknodeclass
        plural: kwoknodeclasses
        shortNames: [kwoknc, kwokncs]
        categories: [karpenter]
      versions:
        - name: v1alpha1
          served: true
          storage: true
          subresources: {status: {}}
          schema:
            openAPIV3Schema:
              description: Settings for simulated machines, which exist only as Node objects.
              type: object
              properties:
                spec:
                  type: object
                  properties:
                    nodeRegistrationDelay: {<<: *duration, description: The time from a launch until its Node appears.}
                status:
                  type: object
                  default:
                    conditions:
                      - {type: Ready, status: "True", reason: Ready, message: "", lastTransitionTime: "1970-01-01T00:00:00Z"}
                  properties:
                    conditions: *conditions

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: nodeoverlays.karpenter.sh}
    spec:
      group: karpenter.sh
      scope: Cluster
      names:
        kind: NodeOverlay
        listKind: NodeOverlayList
        singular: nodeoverlay
        plural: nodeoverlays
        shortNames: [overlays]
        categories: [karpenter]
      versions:
        - name: v1alpha1
          served: true
          storage: true
          subresources: {status: {}}
          additionalPrinterColumns:
            - *ready
            - *age
            - {name: Weight, type: integer, priority: 1, jsonPath: .spec.weight}
          schema:
            openAPIV3Schema:
              description: Another price, or further resources, that plans assume for some offerings.
              type: object
              required: [spec]
              properties:
                spec:
                  type: object
                  required: [requirements]
                  x-kubernetes-validations:
                    - rule: "!(has(self.price) && has(self.priceAdjustment))"
                      message: price and priceAdjustment exclude each other
                  properties:
                    requirements:
                      description: The nodes that it is for. An empty list matches all.
                      type: array
                      maxItems: 100
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        required: [key, operator]
                        properties: *comparison
                        x-kubernetes-validations:
                          - rule: "!(self.operator in ['In', 'NotIn']) || (has(self.values) && size(self.values) > 0)"
                            message: In and NotIn need at least one value
                          - *oneNumber
                    price: {type: string, pattern: '^[0-9]+(\.[0-9]+)?$', description: "Dollars per hour, in place of the price."}
                    priceAdjustment:
                      description: A change with its sign, in dollars per hour or as a percentage down to -100%.
                      type: string
                      pattern: '^([+-][0-9]*\.?[0-9]+|\+[0-9]*\.?[0-9]+%|-([0-9]{1,2}(\.[0-9]+)?|100)%)$'
                    capacity:
                      <<: *quantities
                      description: Extended resources that the nodes will have.
                      x-kubernetes-validations:
                        - rule: "['cpu', 'memory', 'ephemeral-storage', 'pods'].all(name, !(name in self))"
                          message: only extended resources can be set
                    weight:
                      description: Of the overlays that set the same thing, the heaviest wins.
                      type: integer
                      format: int32
                      minimum: 1
                      maximum: 10000
                status:
                  type: object
                  properties:
                    conditions: *conditions

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: capacitybuffers.autoscaling.x-k8s.io}
    spec:
      group: autoscaling.x-k8s.io
      scope: Namespaced
      names:
        kind: CapacityBuffer
        listKind: CapacityBufferList
        singular: capacitybuffer
        plural: capacitybuffers
        shortNames: [cb]
        categories: [autoscaling]
      versions:
        - name: v1beta1
          served: true
          storage: true
          subresources: {status: {}}
          additionalPrinterColumns:
            - {name: Replicas, type: integer, jsonPath: .status.replicas}
            - {name: Resolution, type: string, jsonPath: '.status.conditions[?(@.type=="ReadyForProvisioning")].reason'}
            - {name: Room, type: string, jsonPath: '.status.conditions[?(@.type=="Provisioning")].reason'}
            - *age
          schema:
            openAPIV3Schema:
              description: Room that is kept for pods that do not exist yet.
              type: object
              required: [spec]
              properties:
                spec:
                  type: object
                  x-kubernetes-validations:
                    - rule: "!(has(self.podTemplateRef) && has(self.scalableRef))"
                      message: podTemplateRef and scalableRef exclude each other
                    - rule: has(self.replicas) || has(self.limits) || !has(self.podTemplateRef)
                      message: a podTemplateRef needs replicas or limits
                  properties:
                    provisioningStrategy: {type: string, default: buffer.x-k8s.io/active-capacity}
                    podTemplateRef: {<<: *localReference, description: The PodTemplate that gives the pods their shape.}
                    scalableRef:
                      description: The Deployment, StatefulSet or ReplicaSet that gives the pods their shape.
                      type: object
                      required: [kind, name]
                      properties:
                        apiGroup: {type: string}
                        kind: {type: string, minLength: 1}
                        name: {type: string, minLength: 1}
                    replicas: {type: integer, format: int32, minimum: 0, description: At least this many pods.}
                    percentage:
                      description: At least this share of the workload's replicas, rounded up.
                      type: integer
                      format: int32
                      minimum: 0
                    limits: {<<: *quantities, description: The most that the pods' requests may add up to.}
                status:
                  type: object
                  properties:
                    conditions: *conditions
                    podTemplateGeneration: {type: integer, format: int64}
                    podTemplateRef: *localReference
                    provisioningStrategy: {type: string}
                    replicas: {type: integer, format: int32, description: How many pods room is kept for.}
