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

    #[cfg_attr(test, derive(schemars::JsonSchema), schemars(!remote))]
    pub(crate) struct Spec<'a> {
        /// Shares off the list price. Of several that match an offering, the largest holds.
        #[cfg_attr(test, schemars(length(max = MAX_ENTRIES)))]
        discounts: Vec<WireDiscount<'a>>,
        /// The Reserved Instances that this cluster may use.
        #[cfg_attr(test, schemars(length(max = MAX_ENTRIES)))]
        reserved_instances: Vec<Instances<'a>>,
        /// The Savings Plans, or the shares of them, that this cluster may use.
        #[cfg_attr(test, schemars(length(max = MAX_ENTRIES)))]
        savings_plans: Vec<SavingsPlan<'a>>,
    }

    #[cfg_attr(test, derive(schemars::JsonSchema), schemars(!remote, extend("required" = ["discount"])))]
    pub(crate) struct WireDiscount<'a> {
        /// Such as 7%.
        #[cfg_attr(test, schemars(with = "crate::crds::Discount"))]
        discount: Number<'a>,
        #[cfg_attr(test, schemars(with = "crate::crds::Offerings"))]
        requirements: Vec<Expression<'a>>,
    }

    #[cfg_attr(test, derive(schemars::JsonSchema), schemars(!remote, extend("required" = ["instanceType", "count"])))]
    pub(crate) struct Instances<'a> {
        #[cfg_attr(test, schemars(with = "String", length(min = 1)))]
        instance_type: Text<'a>,
        #[cfg_attr(test, schemars(with = "crate::crds::Instances"))]
        count: Text<'a>,
        /// The zone of a zonal one. Leave it out for a regional one.
        #[cfg_attr(test, schemars(with = "String"))]
        zone: Text<'a>,
        /// Default linux.
        #[cfg_attr(test, schemars(with = "String", extend("enum" = ["linux", "windows"])))]
        operating_system: Text<'a>,
        /// Whether it also pays for the family's other sizes. Default is EC2's rule.
        #[cfg_attr(test, schemars(with = "bool"))]
        size_flexible: Text<'a>,
    }

    #[cfg_attr(test, derive(schemars::JsonSchema), schemars(!remote, extend("required" = ["hourlyCommitment", "discount"])))]
    pub(crate) struct SavingsPlan<'a> {
        /// Dollars per hour.
        #[cfg_attr(test, schemars(with = "crate::crds::Commitment"))]
        hourly_commitment: Number<'a>,
        /// How far the plan's rates are below the on-demand prices, such as 27%.
        #[cfg_attr(test, schemars(with = "crate::crds::PartialDiscount"))]
        discount: Number<'a>,
        /// The family of an EC2 Instance Savings Plan. Leave it out for a Compute plan.
        #[cfg_attr(test, schemars(with = "String"))]
        instance_family: Text<'a>,
        #[cfg_attr(test, schemars(with = "crate::crds::Offerings"))]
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
