//! Where a command's cluster and catalog come from.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tenon_api::{Input, InputError, Loaded};
use tenon_catalog::{Provider, ec2};
use tenon_model::{Catalog, Cluster, Name};

use crate::{cluster, files, terminal};

#[derive(Debug, clap::Args)]
#[group(id = "source")]
#[command(next_help_heading = "Input")]
#[command(mut_group("files", |files| files.conflicts_with("cluster")))]
pub struct Args {
    #[command(flatten)]
    pub files: files::Args,
    #[command(flatten)]
    pub prices: Prices,
    #[command(flatten)]
    pub cluster: cluster::Args,
}

/// Where the catalog comes from.
#[derive(Debug, clap::Args)]
#[group(id = "prices")]
#[command(next_help_heading = "Input")]
pub struct Prices {
    /// Instance types and prices, from `tenon catalog` or in the kwok provider's format [default: the embedded EC2 catalog]
    #[arg(long, value_name = "FILE")]
    instance_types: Option<PathBuf>,
    /// The region of the embedded EC2 catalog [default: that of the cluster's nodes, or us-east-1]
    #[arg(long, conflicts_with = "instance_types")]
    region: Option<String>,
    /// As for `run --provider karpenter`: entrusted pools are consolidated, and no change rests on an estimated price
    #[arg(long)]
    pub beside_karpenter: bool,
    /// The share of an EC2 instance's memory that its system does not see
    #[arg(long, value_name = "SHARE", env = "VM_MEMORY_OVERHEAD_PERCENT", default_value = "0.075")]
    #[arg(value_parser = ec2::parse_memory_share)]
    vm_memory_overhead_percent: f64,
    /// Network interfaces of an EC2 instance that pods do not get
    #[arg(long, value_name = "COUNT", env = "RESERVED_ENIS", default_value_t = 0)]
    reserved_enis: u8,
}

/// A cluster that is ready to be planned.
pub struct Subject {
    pub cluster: Cluster,
    pub catalog: Catalog,
    /// What was assumed.
    pub notes: Vec<String>,
    /// Whether the flag, or the cluster's NodePoolStates, say that Tenon runs beside Karpenter.
    pub is_beside_karpenter: bool,
}

impl Args {
    /// Reads the files or, without any, the live cluster.
    pub fn read(&self, threads: NonZeroUsize) -> anyhow::Result<Input> {
        let mut input = input(threads);
        if self.files.is_empty() {
            read_live(&self.cluster, &mut input).context("no file was given, and the live cluster cannot be read")?;
        }
        self.files.paths().try_for_each(|path| input.add_path(path))?;
        Ok(input)
    }

    /// Shows the input's warnings, and adds a catalog and whatever else the cluster lacks.
    pub fn finish(&self, input: Input) -> anyhow::Result<Subject> {
        let Loaded { cluster, warnings, .. } = input.finish()?;
        terminal::warnings(&warnings);
        self.complete(cluster)
    }

    /// See [`Prices::complete`].
    pub fn complete(&self, cluster: Cluster) -> anyhow::Result<Subject> {
        self.prices.complete(cluster)
    }
}

impl Prices {
    /// Adds a catalog, and whatever else the cluster lacks.
    pub fn complete(&self, mut cluster: Cluster) -> anyhow::Result<Subject> {
        let mut notes = Vec::from_iter(tenon_catalog::unbind_nodeless_pods(&mut cluster));
        let (mut catalog, note) = self.provider(&cluster)?.offer(&cluster)?;
        let is_beside_karpenter = self.beside_karpenter || tenon_explain::runs_beside_karpenter(&cluster);
        if is_beside_karpenter {
            catalog = tenon_catalog::beside_karpenter(catalog, &cluster, &Default::default());
        }
        notes.extend(Some(note).filter(|note| !note.is_empty()));
        notes.extend(tenon_catalog::add_default_pool(&mut cluster, &catalog));
        notes.extend(catalog.notes_on_terms(&cluster));
        Ok(Subject { cluster, catalog, notes, is_beside_karpenter })
    }

    fn provider(&self, cluster: &Cluster) -> Result<Box<dyn Provider>, InputError> {
        let (vm_memory_share, reserved_interfaces) = (self.vm_memory_overhead_percent, self.reserved_enis.into());
        let overhead = ec2::Overhead { vm_memory_share, reserved_interfaces };
        match (&self.instance_types, self.region.clone()) {
            (Some(path), _) => provider_in(path, overhead),
            (None, None) => Ok(tenon_catalog::provider_of(cluster, overhead)),
            (None, region) => Ok(Box::new(ec2::Embedded { region, overhead })),
        }
    }
}

/// An empty input, whose node classes their providers check.
pub fn input(threads: NonZeroUsize) -> Input {
    Input::new(threads).checking_classes(tenon_catalog::ignored_in)
}

/// Adds the live cluster's objects.
pub fn read_live(cluster: &cluster::Args, input: &mut Input) -> anyhow::Result<()> {
    let source = Name::from("the cluster");
    cluster::list(cluster.clone(), |resource, json| Ok(input.add_object(&source, resource, json)?))
}

/// The provider of an instance-types file.
pub fn provider_in(path: &Path, overhead: ec2::Overhead) -> Result<Box<dyn Provider>, InputError> {
    tenon_catalog::provider_in(&path.to_string_lossy(), &tenon_api::read_bytes(path)?, overhead)
}

/// The types of such a file, for no cluster in particular.
pub fn read_catalog(path: &Path) -> Result<Catalog, InputError> {
    Ok(provider_in(path, ec2::Overhead::default())?.offer(&Cluster::default())?.0)
}
