//! How large a pod is when it comes back.

use crate::{Cluster, Key, Name, Pod, PodShape, Resources};

/// A VerticalPodAutoscaler.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vpa {
    /// Namespace and name.
    pub key: Key,
    /// The kind of the workload that it sizes.
    pub target_kind: Name,
    /// The name of that workload.
    pub target_name: Name,
    /// The requests that it gives the containers of a new pod, by name. Empty if it only recommends.
    pub containers: Vec<(Name, Resources)>,
}

impl Cluster {
    /// What the pod's replacement may request: no less than the pod holds, its spec or its template asks for, or a
    /// VerticalPodAutoscaler would give it.
    ///
    /// Pods of one owner, shape and set of labels have one answer.
    pub fn replacement_requests(&self, pod: &Pod) -> Resources {
        let template = self.template_of(pod);
        let others = template.map(|it| &it.containers).into_iter().chain(self.vpas_of(pod).map(|it| &it.containers));
        let others: Vec<_> = others.flatten().collect();
        // Admission adds containers that the template lacks, so sizes are compared container by container.
        let mut requests = Resources::default();
        for (name, own) in &pod.shape.containers {
            let mut largest = own.clone();
            others.iter().filter(|(other, _)| other == name).for_each(|(_, size)| largest.raise_to(size));
            requests += &largest;
        }
        requests.raise_to(&pod.shape.requests);
        template.inspect(|template| requests.raise_to(&template.requests));
        requests
    }

    fn vpas_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Vpa> {
        let (namespace, workload) = (&pod.key.namespace, pod.workload());
        let near = self.vpas.range(Key::new(namespace.clone(), Name::default())..).map(|(_, vpa)| &**vpa);
        near.take_while(move |vpa| vpa.key.namespace == *namespace)
            .filter(move |vpa| (&*vpa.target_kind, &*vpa.target_name) == (workload.kind, workload.name))
    }

    /// The template from which the pod would be made again, if that is known.
    fn template_of(&self, pod: &Pod) -> Option<&PodShape> {
        let workload = pod.workload();
        let key = || Key::new(pod.key.namespace.clone(), workload.name);
        let template = match workload.kind {
            "Deployment" => &self.deployments.get(&key()).filter(|it| !it.has_old_pods)?.template,
            "StatefulSet" => {
                let set = self.stateful_sets.get(&key())?;
                let is_kept = set.kept_revision.is_some() && set.kept_revision.as_ref() == pod.revision();
                if is_kept { &None } else { &set.template }
            }
            _ => &None,
        };
        template.as_ref().map(|template| &*template.shape)
    }
}
