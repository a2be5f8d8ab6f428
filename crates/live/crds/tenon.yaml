# Tenon's own resources.
parts:
  - &age {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
  # A policy's values have no type, since people write them with quotes and without. A pattern binds only strings and a
  # range only numbers. The schema refuses plain slips at once; Tenon judges the rest and reports in the status.
  - &scalar {x-kubernetes-preserve-unknown-fields: true}
  - &dollars {<<: *scalar, minimum: 0, pattern: '^[0-9.][0-9.eE+-]*$'}
  - &duration {<<: *scalar, minimum: 0, pattern: '^(0|([0-9.]+(ns|us|µs|ms|s|m|h))+)$'}
  - &names {type: array, items: {type: string}}
  - &fields {type: object, x-kubernetes-preserve-unknown-fields: true}
  - &offerings
    description: The offerings that it is for, by the labels that the provider gives them. All if empty.
    type: array
    maxItems: 100
    items:
      type: object
      required: [key, operator]
      properties:
        key: {type: string, minLength: 1, maxLength: 316, not: {enum: [karpenter.sh/nodepool, kubernetes.io/hostname]}}
        operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte, Lte]}
        values: {type: array, items: {type: string, maxLength: 63}}
      x-kubernetes-validations:
        - rule: self.operator in ['Exists', 'DoesNotExist'] || (has(self.values) && size(self.values) > 0)
          message: this operator needs a value

definitions:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: nodepoolpolicies.tenon.sh}
    spec:
      group: tenon.sh
      scope: Cluster
      names:
        kind: NodePoolPolicy
        listKind: NodePoolPolicyList
        singular: nodepoolpolicy
        plural: nodepoolpolicies
        categories: [tenon]
      versions:
        - name: v1alpha1
          served: true
          storage: true
          subresources: {status: {}}
          additionalPrinterColumns:
            - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
            - {name: NodePools, type: string, jsonPath: .status.nodePools}
            - {name: Mode, type: string, jsonPath: .status.settings.mode}
            - *age
            - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
          schema:
            openAPIV3Schema:
              description: When a saving is worth its disruption. A field left out comes from a wider policy, or else is the default.
              type: object
              properties:
                spec:
                  description: The settings. Each is optional.
                  type: object
                  # No schema defaults: they would hide the values of a wider policy.
                  properties:
                    nodePools:
                      description: The pools that the policy is for. All of them if empty.
                      type: array
                      x-kubernetes-list-type: set
                      items: {type: string, minLength: 1, maxLength: 253}
                    mode:
                      description: Active (default), or Observe to provision but only report voluntary disruption.
                      type: string
                      enum: [Active, Observe, active, observe]
                    evictionCost: {<<: *dollars, description: Dollars per pod restarted. Default 0.05.}
                    launchCost: {<<: *dollars, description: Dollars per fresh node. Default 0.}
                    nodeCost: {<<: *dollars, description: Dollars per node-hour on top of the price. Default 0.}
                    payback:
                      description: A change must repay its one-off costs within this time. Default 24h.
                      type: string
                      maxLength: 64
                      pattern: '^([0-9.]+(ns|us|µs|ms|s|m|h))+$'
                      x-kubernetes-validations:
                        - {rule: "self.matches('[1-9]')", message: must be longer than zero}
                    minSaving:
                      <<: *scalar
                      description: The percentage of the replaced nodes' price that a change must save. Default 5%.
                      pattern: '^(0|([0-9]{0,2}(\.[0-9]+)?|100(\.0+)?) ?%)$'
                    stabilizationWindow:
                      <<: *duration
                      description: Capacity goes only if it was surplus for this long. Default 5m.
                    minNodeLifetime: {<<: *duration, description: A younger node is not consolidated. Default 10m.}
                    maxEvictionsPerMinute:
                      description: A number of pods, or a percentage of the pool's pods and then at least 20. Default 10%.
                      anyOf: [{type: integer}, {type: string}]
                      x-kubernetes-int-or-string: true
                      minimum: 0
                      maximum: 999999999
                      pattern: '^([0-9]{1,9}|([0-9]{1,2}|100) ?%)$'
                    maxMovesPerReplicaPerDay:
                      description: A workload's consolidation evictions in a rolling day, over its replicas. Default 3.
                      anyOf: [{type: integer}, {type: string}]
                      x-kubernetes-int-or-string: true
                      minimum: 0
                      pattern: '^[0-9]+$'
                    startBeforeStop:
                      <<: *scalar
                      description: If true, a Deployment's pod is evicted only once its replacement is ready. Left out, that holds for its last ready pod.
                    jobDriftTimeout:
                      <<: *duration
                      description: How long a drifted node waits for pods that run to completion. Default 24h.
                    spreadCost:
                      <<: *dollars
                      description: Dollars per hour for gathering a workload on one node, or in one zone. Default 0.01.
                    workloads:
                      description: Eviction cost and protection for the pods that a rule selects. For each, the first rule that states it holds.
                      type: array
                      maxItems: 200
                      items:
                        type: object
                        # A misspelt condition that was pruned would widen the rule. Kept, it makes the spec invalid.
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          namespaces: {<<: *names, description: Namespaces by name. All if empty.}
                          namespaceSelector: {<<: *fields, description: A label selector for the pod's namespace.}
                          selector: {<<: *fields, description: A label selector for the pod.}
                          ownerKinds: {<<: *names, description: "Such as Deployment, StatefulSet, Job or CronJob; Pod for no owner. All if empty."}
                          evictionCost: {<<: *dollars, description: Dollars per pod restarted. The pod's own annotation comes first.}
                          protection:
                            description: DoNotDisrupt holds consolidation and drift, DoNotConsolidate only the first. SafeToEvict frees Jobs, pods without an owner and those marked not safe to evict.
                            type: string
                            enum: [DoNotDisrupt, DoNotConsolidate, SafeToEvict]
                    headroom:
                      description: Room that is kept free. Default none.
                      type: object
                      properties:
                        perNode:
                          description: For cpu, memory and ephemeral-storage, a quantity or a percentage of allocatable up to 50%.
                          type: object
                          additionalProperties: *scalar
                status:
                  description: What Tenon has made of the policy.
                  type: object
                  properties:
                    observedGeneration: {type: integer, format: int64, description: The generation that this status is about.}
                    conditions:
                      description: Valid is about the spec. Ready also needs one of the pools that it names to exist.
                      type: array
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [type]
                      items:
                        type: object
                        required: [type, status]
                        properties:
                          type: {type: string}
                          status: {type: string}
                          reason: {type: string}
                          message: {type: string}
                          lastTransitionTime: {type: string, format: date-time}
                          observedGeneration: {type: integer, format: int64}
                    nodePools: {<<: *names, description: The pools that the policy applies to.}
                    unknownNodePools: {<<: *names, description: Names that match no pool.}
                    settings: {<<: *fields, description: "Every setting in force for those pools, after other policies and flags."}
                    exceptions:
                      description: The pools for which another policy makes some settings differ.
                      type: array
                      items:
                        type: object
                        properties:
                          nodePool: {type: string}
                          settings: *fields
                    workloadRules: {<<: *names, description: What each of its rules for workloads in force sets.}
                    lastValidSpec: {<<: *fields, description: What stays in force while the spec is invalid.}

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: nodepoolstates.tenon.sh}
    spec:
      group: tenon.sh
      scope: Cluster
      names:
        kind: NodePoolState
        listKind: NodePoolStateList
        singular: nodepoolstate
        plural: nodepoolstates
        categories: [tenon]
      versions:
        - name: v1alpha1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              description: What Tenon must remember about the NodePool of the same name across a restart. Only Tenon writes it.
              type: object
              properties:
                state:
                  type: object
                  x-kubernetes-map-type: atomic
                  x-kubernetes-preserve-unknown-fields: true

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: priceagreements.tenon.sh}
    spec:
      group: tenon.sh
      scope: Cluster
      names:
        kind: PriceAgreement
        listKind: PriceAgreementList
        singular: priceagreement
        plural: priceagreements
        categories: [tenon]
      versions:
        - name: v1alpha1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              description: What the cluster pays other than the list price, and what is already paid for.
              type: object
              properties:
                spec:
                  type: object
                  properties:
                    discounts:
                      description: Shares off the list price. Of several that match an offering, the largest holds.
                      type: array
                      maxItems: 200
                      items:
                        type: object
                        required: [discount]
                        properties:
                          discount:
                            description: Such as 7%.
                            type: string
                            pattern: '^(0|([0-9]{1,2}(\.[0-9]+)?|100) ?%)$'
                          requirements: *offerings
                    reservedInstances:
                      description: The Reserved Instances that this cluster may use.
                      type: array
                      maxItems: 200
                      items:
                        type: object
                        required: [instanceType, count]
                        properties:
                          instanceType: {type: string, minLength: 1}
                          count:
                            anyOf: [{type: integer}, {type: string}]
                            x-kubernetes-int-or-string: true
                            minimum: 0
                            maximum: 999999999
                            pattern: '^[0-9]{1,9}$'
                          zone: {type: string, description: The zone of a zonal one. Leave it out for a regional one.}
                          operatingSystem: {type: string, enum: [linux, windows], description: Default linux.}
                          sizeFlexible:
                            description: Whether it also pays for the family's other sizes. Default is EC2's rule.
                            type: boolean
                    savingsPlans:
                      description: The Savings Plans, or the shares of them, that this cluster may use.
                      type: array
                      maxItems: 200
                      items:
                        type: object
                        required: [hourlyCommitment, discount]
                        properties:
                          hourlyCommitment:
                            <<: *scalar
                            description: Dollars per hour.
                            minimum: 0
                            maximum: 1000000
                            pattern: '^([0-9]{1,6}(\.[0-9]*)?|\.[0-9]+)$'
                          discount:
                            description: How far the plan's rates are below the on-demand prices, such as 27%.
                            type: string
                            pattern: '^(0|[0-9]{1,2}(\.[0-9]+)? ?%)$'
                          instanceFamily:
                            description: The family of an EC2 Instance Savings Plan. Leave it out for a Compute plan.
                            type: string
                          requirements: *offerings
