# Generated from the types in crates/api by: UPDATE_GOLDEN=1 cargo test -p tenon-api --lib crds
definitions:
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: nodepoolpolicies.tenon.sh
  spec:
    group: tenon.sh
    names:
      categories:
      - tenon
      kind: NodePoolPolicy
      listKind: NodePoolPolicyList
      plural: nodepoolpolicies
      singular: nodepoolpolicy
    scope: Cluster
    versions:
    - additionalPrinterColumns:
      - jsonPath: .status.conditions[?(@.type=="Ready")].status
        name: Ready
        type: string
      - jsonPath: .status.nodePools
        name: NodePools
        type: string
      - jsonPath: .status.settings.mode
        name: Mode
        type: string
      - jsonPath: .metadata.creationTimestamp
        name: Age
        type: date
      - jsonPath: .status.conditions[?(@.type=="Ready")].message
        name: Message
        priority: 1
        type: string
      name: v1alpha1
      schema:
        openAPIV3Schema:
          description: >-
            When a saving is worth its disruption. A field left out comes from a wider
            policy, or else is the default.
          properties:
            spec:
              description: The settings. Each is optional.
              properties:
                evictionCost:
                  description: Dollars per pod restarted. Default 0.05.
                  minimum: 0
                  pattern: ^[0-9.][0-9.eE+-]*$
                  x-kubernetes-preserve-unknown-fields: true
                headroom:
                  description: Room that is kept free. Default none.
                  properties:
                    perNode:
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                      description: >-
                        For cpu, memory and ephemeral-storage, a quantity or a percentage of
                        allocatable up to 50%.
                      type: object
                  type: object
                jobDriftTimeout:
                  description: How long a drifted node waits for pods that run to completion. Default 24h.
                  minimum: 0
                  pattern: ^(0|([0-9.]+(ns|us|µs|ms|s|m|h))+)$
                  x-kubernetes-preserve-unknown-fields: true
                launchCost:
                  description: Dollars per fresh node. Default 0.05.
                  minimum: 0
                  pattern: ^[0-9.][0-9.eE+-]*$
                  x-kubernetes-preserve-unknown-fields: true
                maxEvictionsPerMinute:
                  anyOf:
                  - type: integer
                  - type: string
                  description: >-
                    A number of pods, or a percentage of the pool's pods and then at least 20.
                    Default 10%.
                  maximum: 999999999
                  minimum: 0
                  pattern: ^([0-9]{1,9}|([0-9]{1,2}|100) ?%)$
                  x-kubernetes-int-or-string: true
                maxLaunchesPerDay:
                  anyOf:
                  - type: integer
                  - type: string
                  description: >-
                    A pool's launches that only save money, in a rolling day. Left out, there is no
                    limit.
                  minimum: 0
                  pattern: ^[0-9]+$
                  x-kubernetes-int-or-string: true
                maxMovesPerReplicaPerDay:
                  anyOf:
                  - type: integer
                  - type: string
                  description: >-
                    A workload's consolidation evictions in a rolling day, over its replicas. Left
                    out, there is no limit.
                  minimum: 0
                  pattern: ^[0-9]+$
                  x-kubernetes-int-or-string: true
                minNodeLifetime:
                  description: A younger node is not consolidated. Default 10m.
                  minimum: 0
                  pattern: ^(0|([0-9.]+(ns|us|µs|ms|s|m|h))+)$
                  x-kubernetes-preserve-unknown-fields: true
                minSaving:
                  description: The percentage of the replaced nodes' price that a change must save. Default 5%.
                  pattern: ^(0|([0-9]{0,2}(\.[0-9]+)?|100(\.0+)?) ?%)$
                  x-kubernetes-preserve-unknown-fields: true
                mode:
                  description: Active (default), or Observe to provision but only report voluntary disruption.
                  enum:
                  - Active
                  - Observe
                  - active
                  - observe
                  type: string
                nodeCost:
                  description: Dollars per node-hour on top of the price. Default 0.
                  minimum: 0
                  pattern: ^[0-9.][0-9.eE+-]*$
                  x-kubernetes-preserve-unknown-fields: true
                nodePools:
                  description: The pools that the policy is for. All of them if empty.
                  items:
                    maxLength: 253
                    minLength: 1
                    type: string
                  type: array
                  x-kubernetes-list-type: set
                payback:
                  description: A change must repay its one-off costs within this time. Default 24h.
                  maxLength: 64
                  pattern: ^([0-9.]+(ns|us|µs|ms|s|m|h))+$
                  type: string
                  x-kubernetes-validations:
                  - message: must be longer than zero
                    rule: self.matches('[1-9]')
                spreadCost:
                  description: >-
                    Dollars per hour for gathering a workload on one node, or in one zone. Default
                    0.01.
                  minimum: 0
                  pattern: ^[0-9.][0-9.eE+-]*$
                  x-kubernetes-preserve-unknown-fields: true
                stabilizationWindow:
                  description: Capacity goes only if it was surplus for at least this long. Default 5m.
                  minimum: 0
                  pattern: ^(0|([0-9.]+(ns|us|µs|ms|s|m|h))+)$
                  x-kubernetes-preserve-unknown-fields: true
                startBeforeStop:
                  description: >-
                    If true, a Deployment's pod is evicted only once its replacement is ready. Left
                    out, that holds for its last ready pod.
                  x-kubernetes-preserve-unknown-fields: true
                waitCost:
                  description: Dollars for each minute that a pod waits for a node. Default 0.01.
                  minimum: 0
                  pattern: ^[0-9.][0-9.eE+-]*$
                  x-kubernetes-preserve-unknown-fields: true
                workloads:
                  description: >-
                    Eviction cost and protection for the pods that a rule selects. For each, the
                    first rule that states it holds.
                  items:
                    properties:
                      evictionCost:
                        description: Dollars per pod restarted. The pod's own annotation comes first.
                        minimum: 0
                        pattern: ^[0-9.][0-9.eE+-]*$
                        x-kubernetes-preserve-unknown-fields: true
                      namespaceSelector:
                        description: A label selector for the pod's namespace.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      namespaces:
                        description: Namespaces by name. All if empty.
                        items:
                          type: string
                        type: array
                      ownerKinds:
                        description: Such as Deployment, StatefulSet, Job or CronJob; Pod for no owner. All if empty.
                        items:
                          type: string
                        type: array
                      protection:
                        description: >-
                          DoNotDisrupt holds consolidation and drift, DoNotConsolidate only the first.
                          SafeToEvict frees Jobs, pods without an owner and those marked not safe to evict.
                        enum:
                        - DoNotDisrupt
                        - DoNotConsolidate
                        - SafeToEvict
                        type: string
                      selector:
                        description: A label selector for the pod.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  maxItems: 200
                  type: array
              type: object
            status:
              description: What Tenon has made of the policy.
              properties:
                conditions:
                  description: >-
                    Valid is about the spec. Ready also needs one of the pools that it names to
                    exist.
                  items:
                    properties:
                      lastTransitionTime:
                        format: date-time
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        format: int64
                        type: integer
                      reason:
                        type: string
                      status:
                        type: string
                      type:
                        type: string
                    required:
                    - type
                    - status
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                  - type
                  x-kubernetes-list-type: map
                exceptions:
                  description: The pools for which another policy makes some settings differ.
                  items:
                    properties:
                      nodePool:
                        type: string
                      settings:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  type: array
                lastValidSpec:
                  description: What stays in force while the spec is invalid.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nodePools:
                  description: The pools that the policy applies to.
                  items:
                    type: string
                  type: array
                observedGeneration:
                  description: The generation that this status is about.
                  format: int64
                  type: integer
                settings:
                  description: Every setting in force for those pools, after other policies and flags.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                unknownNodePools:
                  description: Names that match no pool.
                  items:
                    type: string
                  type: array
                workloadRules:
                  description: What each of its rules for workloads in force sets.
                  items:
                    type: string
                  type: array
              type: object
          type: object
      served: true
      storage: true
      subresources:
        status: {}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: nodepoolstates.tenon.sh
  spec:
    group: tenon.sh
    names:
      categories:
      - tenon
      kind: NodePoolState
      listKind: NodePoolStateList
      plural: nodepoolstates
      singular: nodepoolstate
    scope: Cluster
    versions:
    - additionalPrinterColumns:
      - jsonPath: .state.ledger.nodes
        name: Nodes
        type: integer
      - jsonPath: .state.ledger.bill
        name: Bill/h
        type: number
      - jsonPath: .state.ledger.floor
        name: Floor/h
        type: number
      - jsonPath: .state.underWay
        name: Steps
        type: integer
      - jsonPath: .state.history.learned.windowSeconds
        name: Window/s
        type: integer
      - jsonPath: .metadata.creationTimestamp
        name: Age
        type: date
      name: v1alpha1
      schema:
        openAPIV3Schema:
          description: >-
            What Tenon must remember about the NodePool of the same name across a restart.
            Only Tenon writes it.
          properties:
            state:
              type: object
              x-kubernetes-map-type: atomic
              x-kubernetes-preserve-unknown-fields: true
          type: object
      served: true
      storage: true
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: priceagreements.tenon.sh
  spec:
    group: tenon.sh
    names:
      categories:
      - tenon
      kind: PriceAgreement
      listKind: PriceAgreementList
      plural: priceagreements
      singular: priceagreement
    scope: Cluster
    versions:
    - name: v1alpha1
      schema:
        openAPIV3Schema:
          description: What the cluster pays other than the list price, and what is already paid for.
          properties:
            spec:
              properties:
                discounts:
                  description: Shares off the list price. Of several that match an offering, the largest holds.
                  items:
                    properties:
                      discount:
                        description: Such as 7%.
                        pattern: ^(0|([0-9]{1,2}(\.[0-9]+)?|100) ?%)$
                        type: string
                      requirements:
                        description: >-
                          The offerings that it is for, by the labels that the provider gives them. All
                          if empty.
                        items:
                          properties:
                            key:
                              maxLength: 316
                              minLength: 1
                              not:
                                enum:
                                - karpenter.sh/nodepool
                                - kubernetes.io/hostname
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              - Gt
                              - Lt
                              - Gte
                              - Lte
                              type: string
                            values:
                              items:
                                maxLength: 63
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: this operator needs a value
                            rule: >-
                              self.operator in ['Exists', 'DoesNotExist'] || (has(self.values) &&
                              size(self.values) > 0)
                        maxItems: 100
                        type: array
                    required:
                    - discount
                    type: object
                  maxItems: 200
                  type: array
                reservedInstances:
                  description: The Reserved Instances that this cluster may use.
                  items:
                    properties:
                      count:
                        anyOf:
                        - type: integer
                        - type: string
                        maximum: 999999999
                        minimum: 0
                        pattern: ^[0-9]{1,9}$
                        x-kubernetes-int-or-string: true
                      instanceType:
                        minLength: 1
                        type: string
                      operatingSystem:
                        description: Default linux.
                        enum:
                        - linux
                        - windows
                        type: string
                      sizeFlexible:
                        description: Whether it also pays for the family's other sizes. Default is EC2's rule.
                        type: boolean
                      zone:
                        description: The zone of a zonal one. Leave it out for a regional one.
                        type: string
                    required:
                    - instanceType
                    - count
                    type: object
                  maxItems: 200
                  type: array
                savingsPlans:
                  description: The Savings Plans, or the shares of them, that this cluster may use.
                  items:
                    properties:
                      discount:
                        description: How far the plan's rates are below the on-demand prices, such as 27%.
                        pattern: ^(0|[0-9]{1,2}(\.[0-9]+)? ?%)$
                        type: string
                      hourlyCommitment:
                        description: Dollars per hour.
                        maximum: 1000000
                        minimum: 0
                        pattern: ^([0-9]{1,6}(\.[0-9]*)?|\.[0-9]+)$
                        x-kubernetes-preserve-unknown-fields: true
                      instanceFamily:
                        description: The family of an EC2 Instance Savings Plan. Leave it out for a Compute plan.
                        type: string
                      requirements:
                        description: >-
                          The offerings that it is for, by the labels that the provider gives them. All
                          if empty.
                        items:
                          properties:
                            key:
                              maxLength: 316
                              minLength: 1
                              not:
                                enum:
                                - karpenter.sh/nodepool
                                - kubernetes.io/hostname
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              - Gt
                              - Lt
                              - Gte
                              - Lte
                              type: string
                            values:
                              items:
                                maxLength: 63
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: this operator needs a value
                            rule: >-
                              self.operator in ['Exists', 'DoesNotExist'] || (has(self.values) &&
                              size(self.values) > 0)
                        maxItems: 100
                        type: array
                    required:
                    - hourlyCommitment
                    - discount
                    type: object
                  maxItems: 200
                  type: array
              type: object
          type: object
      served: true
      storage: true
