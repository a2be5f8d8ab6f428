# The AWS provider's node class, field for field, so that either controller runs on either definition.
parts:
  - &text {type: string}
  - &filled {type: string, minLength: 1}
  - &flag {type: boolean}
  - &switch {type: string, enum: [enabled, disabled]}
  - &index {type: integer, format: int32, minimum: 0}
  - &matchCriteria {type: string, enum: [open, targeted]}
  - &account {type: string, pattern: '^[0-9]{12}$'}
  - &reservation {type: string, pattern: '^cr-[0-9a-z]+$'}
  - &terms {type: array, maxItems: 30}
  - &tags
    description: Tags that must all be present. The value * stands for any.
    type: object
    maxProperties: 20
    additionalProperties: *filled
    x-kubernetes-validations:
      - {rule: "!('' in self)", message: a tag needs a key}

definitions:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: ec2nodeclasses.karpenter.k8s.aws}
    spec:
      group: karpenter.k8s.aws
      scope: Cluster
      names:
        kind: EC2NodeClass
        listKind: EC2NodeClassList
        singular: ec2nodeclass
        plural: ec2nodeclasses
        shortNames: [ec2nc, ec2ncs]
        categories: [karpenter]
      versions:
        - name: v1
          served: true
          storage: true
          subresources: {status: {}}
          additionalPrinterColumns:
            - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
            - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
            - {name: Role, type: string, priority: 1, jsonPath: .spec.role}
          schema:
            openAPIV3Schema:
              description: How EC2 instances are launched and configured.
              type: object
              properties:
                spec:
                  type: object
                  required: [amiSelectorTerms, securityGroupSelectorTerms, subnetSelectorTerms]
                  x-kubernetes-validations:
                    - rule: has(self.role) != has(self.instanceProfile)
                      message: exactly one of role and instanceProfile is needed
                    - rule: has(self.amiFamily) || self.amiSelectorTerms.exists(term, has(term.alias))
                      message: amiFamily is needed unless an alias gives it
                    - rule: >-
                        !has(self.amiFamily) || self.amiFamily == 'Custom' || self.amiSelectorTerms.all(term,
                        !has(term.alias) || term.alias.split('@')[0] == self.amiFamily.lowerAscii())
                      message: amiFamily must be the alias's family, or Custom
                  properties:
                    amiFamily:
                      description: The kind of image, which decides the user data and the default disks.
                      type: string
                      maxLength: 30
                      enum: [AL2, AL2023, Bottlerocket, Custom, Windows2019, Windows2022, Windows2025]
                    amiSelectorTerms:
                      <<: *terms
                      description: The images to choose from. One term must match, in all its fields.
                      minItems: 1
                      x-kubernetes-validations:
                        - rule: size(self) == 1 || self.all(term, !has(term.alias))
                          message: an alias must be the only term
                      items:
                        type: object
                        x-kubernetes-validations:
                          - rule: has(self.alias) || has(self.id) || has(self.name) || has(self.tags) || has(self.ssmParameter)
                            message: a term needs an alias, id, name, tags or ssmParameter
                          - rule: >-
                              !(has(self.alias) && has(self.id)) && (!(has(self.alias) || has(self.id))
                              || !(has(self.name) || has(self.owner) || has(self.tags)))
                            message: an alias or id must stand alone in its term
                        properties:
                          alias:
                            description: An EKS image, as family@version. Windows has only the version latest.
                            type: string
                            maxLength: 30
                            pattern: '^((al2|al2023|bottlerocket)@.+|windows20(19|22|25)@latest)$'
                          id: {type: string, pattern: 'ami-[0-9a-z]+'}
                          name: *text
                          owner: *text
                          ssmParameter: *text
                          tags: *tags
                    subnetSelectorTerms:
                      <<: *terms
                      description: The subnets to launch into. One term must match, in all its fields.
                      minItems: 1
                      items:
                        type: object
                        x-kubernetes-validations:
                          - {rule: has(self.id) || has(self.tags), message: a term needs an id or tags}
                        properties:
                          id: {type: string, pattern: 'subnet-[0-9a-z]+'}
                          tags: *tags
                      x-kubernetes-validations:
                        - rule: self.exists(term, !has(term.id) || !has(term.tags))
                          message: an id must stand alone in its term
                    securityGroupSelectorTerms:
                      <<: *terms
                      description: The security groups of the instances. One term must match, in all its fields.
                      minItems: 1
                      items:
                        type: object
                        x-kubernetes-validations:
                          - rule: has(self.id) || has(self.name) || has(self.tags)
                            message: a term needs an id, a name or tags
                        properties:
                          id: {type: string, pattern: 'sg-[0-9a-z]+'}
                          name: *text
                          tags: *tags
                      x-kubernetes-validations:
                        - rule: self.exists(term, !has(term.id) || !(has(term.name) || has(term.tags)))
                          message: an id must stand alone in its term
                        - rule: self.exists(term, !has(term.name) || !(has(term.id) || has(term.tags)))
                          message: a name must stand alone in its term
                    capacityReservationSelectorTerms:
                      <<: *terms
                      description: The capacity reservations that reserved nodes may use.
                      items:
                        type: object
                        x-kubernetes-validations:
                          - rule: has(self.id) || has(self.tags) || has(self.instanceMatchCriteria)
                            message: a term needs an id, tags or instanceMatchCriteria
                        properties:
                          id: *reservation
                          instanceMatchCriteria: *matchCriteria
                          ownerID: *account
                          tags: *tags
                      x-kubernetes-validations:
                        - rule: >-
                            size(self) == 0 || self.exists(term, !has(term.id)
                            || !(has(term.tags) || has(term.ownerID) || has(term.instanceMatchCriteria)))
                          message: an id must stand alone in its term
                    placementGroupSelector:
                      description: The placement group of the instances.
                      type: object
                      x-kubernetes-validations:
                        - {rule: has(self.id) != has(self.name), message: exactly one of id and name is needed}
                      properties:
                        id: {type: string, pattern: '^pg-[0-9a-z]+$'}
                        name: *filled
                    role: {<<: *filled, description: The IAM role for which an instance profile is made.}
                    instanceProfile: {<<: *filled, description: An instance profile that already exists.}
                    tags:
                      description: Tags of the instances, their volumes and interfaces, and the launch templates.
                      type: object
                      additionalProperties: *text
                      x-kubernetes-validations:
                        - {rule: "!('' in self)", message: a tag needs a key}
                        - rule: >-
                            ['eks:eks-cluster-name', 'karpenter.sh/nodepool', 'karpenter.sh/nodeclaim',
                            'karpenter.k8s.aws/ec2nodeclass'].all(key, !(key in self))
                          message: the tags that name the cluster, pool, claim and class are reserved
                        - rule: self.all(key, !key.startsWith('kubernetes.io/cluster'))
                          message: tags under kubernetes.io/cluster are reserved
                    userData: {<<: *text, description: Merged with what joins the node to the cluster.}
                    context: {<<: *text, description: Passed to CreateFleet.}
                    associatePublicIPAddress: *flag
                    detailedMonitoring: *flag
                    ipPrefixCount: {<<: *index, description: IP prefixes for the primary interface.}
                    instanceStorePolicy:
                      description: RAID0 makes the local disks the node's ephemeral storage.
                      type: string
                      enum: [RAID0]
                    kubelet:
                      description: Settings of the kubelet. The status says if one cannot be used.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    cpuOptions:
                      type: object
                      properties:
                        nestedVirtualization: *switch
                    metadataOptions:
                      description: How the instance metadata service can be reached.
                      type: object
                      default: {}
                      properties:
                        httpEndpoint: {<<: *switch, default: enabled}
                        httpProtocolIPv6: {<<: *switch, default: disabled}
                        httpPutResponseHopLimit: {type: integer, format: int64, minimum: 1, maximum: 64, default: 1}
                        httpTokens: {type: string, enum: [required, optional], default: required}
                    connectionTracking:
                      description: Seconds after which idle connections are forgotten.
                      type: object
                      minProperties: 1
                      properties:
                        tcpEstablishedTimeout: {type: integer, format: int32, minimum: 60, maximum: 432000}
                        udpStreamTimeout: {type: integer, format: int32, minimum: 60, maximum: 180}
                        udpTimeout: {type: integer, format: int32, minimum: 30, maximum: 60}
                    networkInterfaces:
                      description: The interfaces that each instance starts with.
                      type: array
                      maxItems: 150
                      x-kubernetes-validations:
                        - rule: >-
                            size(self) == 0 || self.exists(it,
                            it.networkCardIndex == 0 && it.deviceIndex == 0 && it.interfaceType == 'interface')
                          message: card 0 needs an ordinary interface as device 0
                        - rule: >-
                            self.all(it, self.exists_one(other, other.networkCardIndex == it.networkCardIndex
                            && (other.deviceIndex == it.deviceIndex
                            || (it.interfaceType == 'efa-only' && other.interfaceType == 'efa-only'))))
                          message: a card takes one interface for each device index, and one efa-only interface
                      items:
                        type: object
                        required: [networkCardIndex, deviceIndex, interfaceType]
                        properties:
                          networkCardIndex: *index
                          deviceIndex: *index
                          interfaceType: {type: string, enum: [interface, efa-only]}
                    blockDeviceMappings:
                      description: The disks, in place of the family's own.
                      type: array
                      maxItems: 50
                      x-kubernetes-validations:
                        - rule: size(self.filter(disk, has(disk.rootVolume) && disk.rootVolume)) < 2
                          message: only one disk can be the root volume
                      items:
                        type: object
                        properties:
                          deviceName: *text
                          rootVolume: {<<: *flag, description: Whether it holds the kubelet's directory.}
                          ebs:
                            type: object
                            x-kubernetes-validations:
                              - rule: has(self.volumeSize) || has(self.snapshotID)
                                message: a volume needs a size or a snapshot
                              - rule: "!has(self.volumeInitializationRate) || (has(self.snapshotID) && size(self.snapshotID) > 0)"
                                message: volumeInitializationRate needs a snapshot
                            properties:
                              deleteOnTermination: *flag
                              encrypted: *flag
                              iops: {type: integer, format: int64}
                              kmsKeyID: *text
                              snapshotID: *text
                              throughput: {type: integer, format: int64}
                              volumeInitializationRate: {type: integer, format: int32, minimum: 100, maximum: 300}
                              volumeSize: {type: string, pattern: '^([1-9][0-9]{0,4}Gi?|[1-9][0-9]?Ti?)$'}
                              volumeType: {type: string, enum: [standard, io1, io2, gp2, gp3, sc1, st1]}
                status:
                  description: What the selectors have found.
                  type: object
                  properties:
                    instanceProfile: *text
                    amis:
                      type: array
                      items:
                        type: object
                        required: [id, requirements]
                        properties:
                          id: *text
                          name: *text
                          deprecated: *flag
                          requirements:
                            description: The instance types that can boot it.
                            type: array
                            items:
                              type: object
                              required: [key, operator]
                              properties:
                                key: *text
                                operator: *text
                                values: {type: array, x-kubernetes-list-type: atomic, items: *text}
                    subnets:
                      type: array
                      items:
                        type: object
                        required: [id, zone]
                        properties: {id: *text, zone: *text, zoneID: *text}
                    securityGroups:
                      type: array
                      items:
                        type: object
                        required: [id]
                        properties: {id: *text, name: *text}
                    capacityReservations:
                      type: array
                      items:
                        type: object
                        required: [id, availabilityZone, instanceType, instanceMatchCriteria, ownerID]
                        properties:
                          id: *reservation
                          availabilityZone: *text
                          instanceType: *text
                          instanceMatchCriteria: *matchCriteria
                          ownerID: *account
                          endTime: {type: string, format: date-time}
                          interruptible: *flag
                          reservationType: {type: string, enum: [default, capacity-block], default: default}
                          state: {type: string, enum: [active, expiring], default: active}
                    conditions:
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
                          lastTransitionTime: {type: string, format: date-time}
                          observedGeneration: {type: integer, format: int64, minimum: 0}
