//! PriceAgreements.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use tenon_model::{Agreement, Commitment, Coverage, Discount, Kind, Name, Requirement, Size, keys};

use super::Interner;
use super::metadata::Metadata;
use super::overlay::{dollars, requirements};
use super::selector::Expression;
use crate::error::{At, Fault};
use crate::wire::{self, Number, Text, each, objects};
use crate::{allow_list, setting};

const MAX_ENTRIES: usize = 200;
/// How the names of the families begin whose Reserved Instances are for one size only.
const FIXED_SIZE_FAMILIES: [&str; 5] = ["g", "hpc7a", "inf", "p5", "u7i"];
/// EC2's normalization factors, in quarters.
static SIZES: LazyLock<Arc<BTreeMap<Name, Size>>> = LazyLock::new(|| {
    let named = ["nano", "micro", "small", "medium", "large", "xlarge"].into_iter().zip(0..);
    let named = named.map(|(name, doublings)| (name.to_owned(), Size::Units(1 << doublings)));
    let multiples =
        (1..=512).flat_map(|n| [format!("{n}xlarge"), format!("metal-{n}xl")].map(|name| (name, Size::Units(32 * n))));
    let all = named.chain(multiples).chain([("metal".to_owned(), Size::Largest)]);
    Arc::new(all.map(|(name, size)| (name.into(), size)).collect())
});

objects! {
    struct WireAgreement<'a> {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
    }

    struct Spec<'a> {
        discounts: Vec<WireDiscount<'a>>,
        reserved_instances: Vec<Instances<'a>>,
        savings_plans: Vec<SavingsPlan<'a>>,
    }

    struct WireDiscount<'a> {
        discount: Number<'a>,
        requirements: Vec<Expression<'a>>,
    }

    struct Instances<'a> {
        instance_type: Text<'a>,
        count: Text<'a>,
        zone: Text<'a>,
        operating_system: Text<'a>,
        size_flexible: Text<'a>,
    }

    struct SavingsPlan<'a> {
        hourly_commitment: Number<'a>,
        discount: Number<'a>,
        instance_family: Text<'a>,
        requirements: Vec<Expression<'a>>,
    }
}

pub(super) fn agreement(json: &str, interner: &mut Interner, warnings: &mut Vec<Fault>) -> Result<Agreement, Fault> {
    let WireAgreement { metadata, spec } = wire::parse(json)?;
    let name = metadata.name(interner)?;
    let longest = spec.discounts.len().max(spec.reserved_instances.len()).max(spec.savings_plans.len());
    if longest > MAX_ENTRIES {
        return Err(Fault::new("spec", format_args!("a list of {longest}, but at most {MAX_ENTRIES} are allowed")));
    }
    let discounts = each("spec.discounts", &spec.discounts, |listed| {
        Ok(Discount { share: discount(&listed.discount)?, requirements: of_offerings(&listed.requirements, interner)? })
    })?;
    let instances = each("spec.reservedInstances", &spec.reserved_instances, |listed| listed.convert(interner))?;
    let plans = each("spec.savingsPlans", &spec.savings_plans, |listed| listed.convert(interner))?;
    let mut commitments = Vec::new();
    for (field, listed) in [("reservedInstances", instances), ("savingsPlans", plans)] {
        for (at, (coverage, requirements)) in listed.into_iter().enumerate() {
            commitments.push(Commitment { name: format!("{name}/{field}[{at}]").into(), coverage, requirements });
        }
    }
    warnings.extend(allow_list::unknown_spec_fields(Kind::Agreement, json));
    Ok(Agreement { name, discounts, commitments })
}

impl Instances<'_> {
    fn convert(&self, interner: &mut Interner) -> Result<(Coverage, Vec<Requirement>), Fault> {
        let instance_type = interner.name(self.instance_type.required().at("instanceType")?.trim());
        let count = self.count.required().and_then(|count| setting::count(count.trim()).map_err(Fault::because));
        let systems = [("", "linux"), ("linux", "linux"), ("windows", "windows")];
        let system = self.operating_system.one_of(&systems).at("operatingSystem")?;
        let zone = self.zone.given().map(|zone| Requirement::equals(keys::ZONE, zone.trim()));
        let is_fixed = FIXED_SIZE_FAMILIES.iter().any(|family| instance_type.starts_with(family));
        let any_size = match self.size_flexible.given() {
            Some(text) => setting::switch(text).map_err(|cause| Fault::new("sizeFlexible", cause))?,
            None => zone.is_none() && system == "linux" && !is_fixed,
        };
        let requirements = zone.into_iter().chain([Requirement::equals(keys::OS, system)]).collect();
        let sizes = any_size.then(|| SIZES.clone());
        Ok((Coverage::Instances { instance_type, count: count.at("count")?, sizes }, requirements))
    }
}

impl SavingsPlan<'_> {
    fn convert(&self, interner: &mut Interner) -> Result<(Coverage, Vec<Requirement>), Fault> {
        let hourly = self.hourly_commitment.required().and_then(dollars).at("hourlyCommitment")?;
        let discount = discount(&self.discount)?;
        if discount == 1.0 {
            return Err(Fault::new("discount", "must be less than 100%"));
        }
        let family = self.instance_family.given().map(|family| interner.name(family.trim()));
        Ok((Coverage::Spend { hourly, discount, family }, of_offerings(&self.requirements, interner)?))
    }
}

fn discount(text: &Number) -> Result<f64, Fault> {
    text.required().and_then(|text| setting::share(text.trim()).map_err(Fault::because)).at("discount")
}

fn of_offerings(listed: &[Expression], interner: &mut Interner) -> Result<Vec<Requirement>, Fault> {
    let requirements = requirements(listed, interner)?;
    match requirements.iter().position(|wanted| &*wanted.key == keys::NODE_POOL) {
        Some(at) => {
            let cause = "a bill knows no NodePools; use a NodeOverlay to price one pool";
            Err(Fault::new(format_args!("requirements[{at}].key"), cause))
        }
        None => Ok(requirements),
    }
}
