//! How large a pod is when it comes back.

use crate::{Cluster, Key, Pod, PodShape, Resources};

impl Cluster {
    /// What the pod's replacement may request: no less than the pod holds, its spec asks for, or its template does.
    ///
    /// Pods of one owner, shape and set of labels have one answer.
    pub fn replacement_requests(&self, pod: &Pod) -> Resources {
        let template = self.template_of(pod);
        // Admission adds containers that the template lacks, so the two are compared container by container.
        let mut requests = Resources::default();
        for (name, own) in &pod.shape.containers {
            requests += own;
            let stated = template.and_then(|template| template.containers.iter().find(|(other, _)| other == name));
            if let Some((_, stated)) = stated.filter(|(_, stated)| stated != own) {
                requests += &stated.beyond(own);
            }
        }
        requests.raise_to(&pod.shape.requests);
        template.inspect(|template| requests.raise_to(&template.requests));
        requests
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
