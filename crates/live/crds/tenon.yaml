# Tenon's own resources.
parts:
  - &age {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
  - &dollars {type: string, pattern: '^([0-9]{1,9}(\.[0-9]*)?|\.[0-9]+)$'}
  - &duration {type: string, maxLength: 32, pattern: '^([0-9]{1,6}[smh])+$'}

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
          additionalPrinterColumns:
            - {name: NodePools, type: string, jsonPath: .spec.nodePools}
            - {name: Mode, type: string, jsonPath: .spec.mode}
            - *age
          schema:
            openAPIV3Schema:
              description: When a saving is worth its disruption. A field left out comes from a wider policy, or else is the default.
              type: object
              required: [spec]
              properties:
                spec:
                  type: object
                  # No schema defaults: they would hide the values of a wider policy.
                  properties:
                    nodePools:
                      description: The pools that the policy is for. All of them if empty.
                      type: array
                      x-kubernetes-list-type: set
                      items: {type: string, minLength: 1, maxLength: 253}
                    mode:
                      description: Observe provisions, but only reports voluntary disruption.
                      type: string
                      enum: [Active, Observe]
                    evictionCost: {<<: *dollars, description: Dollars per pod restarted.}
                    launchCost: {<<: *dollars, description: Dollars per fresh node.}
                    nodeCost: {<<: *dollars, description: Dollars per node-hour on top of the price.}
                    payback:
                      <<: *duration
                      description: A change must repay its one-off costs within this time.
                      x-kubernetes-validations:
                        - {rule: "self.matches('[1-9]')", message: must be longer than zero}
                    minSaving:
                      description: The share of the replaced nodes' price that a change must save.
                      type: string
                      pattern: '^([0-9]{1,2}(\.[0-9]+)?|100)%$'
                    minNodeLifetime: {<<: *duration, description: A younger node is not consolidated.}
                    maxEvictionsPerMinute:
                      description: A number of pods, or a percentage of the pool's pods.
                      anyOf: [{type: integer}, {type: string}]
                      x-kubernetes-int-or-string: true
                      minimum: 0
                      maximum: 999999999
                      pattern: '^([0-9]{1,9}|([0-9]{1,2}|100)%)$'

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
