//! The CEL expressions by which classes and requests select devices, as kube-scheduler evaluates them.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use cel::extractors::This;
use cel::objects::Opaque;
use cel::{Context, ExecutionError, Value};
use rustc_hash::FxHashMap;
use tenon_api::{Expression, parse_millis};
use tenon_model::{Attribute, Device, Name};

/// How many domains an expression may ask for that a device lacks.
const MOST_DOMAINS: usize = 32;

/// Whether a device is selected, or why the expression fails on it.
pub(crate) type Verdict = Result<bool, String>;

/// Evaluates each expression once for each device, for as long as both are in use.
#[derive(Debug, Default)]
pub struct Selectors {
    programs: FxHashMap<Name, Result<Expression, String>>,
    /// By expression, driver and the device's manifest.
    verdicts: FxHashMap<[Name; 3], Verdict>,
    earlier: FxHashMap<[Name; 3], Verdict>,
}

impl Selectors {
    /// Forgets what is not asked for again before the next call.
    pub(crate) fn begin_round(&mut self) {
        self.earlier = std::mem::take(&mut self.verdicts);
        self.programs.retain(|expression, _| Arc::strong_count(expression) > 1);
    }

    /// Whether the device meets all the expressions. None is evaluated after one that it fails.
    pub(crate) fn accept<'e>(&mut self, mut expressions: impl Iterator<Item = &'e Name>, device: &Device) -> Verdict {
        let refusal =
            expressions.find_map(|expression| Some(self.verdict(expression, device)).filter(|it| *it != Ok(true)));
        refusal.unwrap_or(Ok(true))
    }

    fn verdict(&mut self, expression: &Name, device: &Device) -> Verdict {
        let key = [expression, &device.driver, &device.manifest].map(Name::clone);
        let Self { programs, verdicts, earlier } = self;
        let verdict = verdicts.entry(key).or_insert_with_key(|key| {
            earlier.remove(key).unwrap_or_else(|| {
                let program = programs.entry(expression.clone()).or_insert_with(|| Expression::new(expression));
                evaluate(program.as_ref().map_err(String::clone)?, device)
            })
        });
        verdict.clone()
    }
}

type Domains = HashMap<String, HashMap<String, Value>>;

fn evaluate(expression: &Expression, device: &Device) -> Verdict {
    let attributes = device.attributes.iter().map(|(name, attribute)| {
        let value = match attribute {
            Attribute::Int(number) => Value::Int(*number),
            Attribute::Bool(truth) => Value::Bool(*truth),
            Attribute::String(text) => Value::from(&**text),
            Attribute::Version(text) => version(text).unwrap_or(Value::Null),
        };
        (name, value)
    });
    let capacities = device.capacity.iter().map(|(name, it)| (name, Scalar::Quantity(it.value).into()));
    let mut tables = [by_domain(device, attributes), by_domain(device, capacities)];
    expression.run(|program, mut context| {
        add_functions(&mut context);
        for _ in 0..MOST_DOMAINS {
            let fields: [(&str, Value); 4] = [
                ("driver", Value::from(&*device.driver)),
                ("allowMultipleAllocations", device.is_shareable.into()),
                ("attributes", tables[0].clone().into()),
                ("capacity", tables[1].clone().into()),
            ];
            context.add_variable_from_value("device", HashMap::from(fields));
            match program.execute(&context) {
                Ok(Value::Bool(truth)) => return Ok(truth),
                Ok(_) => return Err("it gives neither true nor false".to_owned()),
                // A domain that the device lacks is an empty map when it is looked up, though `in` does not find it.
                Err(ExecutionError::NoSuchKey(key)) if tables.iter().any(|table| !table.contains_key(&*key)) => {
                    tables.iter_mut().for_each(|table| _ = table.entry(key.to_string()).or_default());
                }
                Err(error) => return Err(error.to_string()),
            }
        }
        Err(format!("it reads more than {MOST_DOMAINS} domains"))
    })
}

fn by_domain<'d>(device: &Device, values: impl Iterator<Item = (&'d Name, Value)>) -> Domains {
    let mut domains = Domains::new();
    for (name, value) in values {
        let (domain, name) = name.split_once('/').unwrap_or((&device.driver, name));
        domains.entry(domain.to_owned()).or_default().insert(name.to_owned(), value);
    }
    domains
}

/// The values that Kubernetes adds to CEL.
#[derive(Debug, PartialEq, Eq)]
enum Scalar {
    /// In thousandths.
    Quantity(i64),
    Version(semver::Version),
}

impl Opaque for Scalar {
    fn runtime_type_name(&self) -> &str {
        match self {
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Version(_) => "kubernetes.Semver",
        }
    }
}

impl From<Scalar> for Value {
    fn from(scalar: Scalar) -> Self {
        Value::Opaque(Arc::new(scalar))
    }
}

type Argument = Arc<dyn Opaque>;
type Comparison = fn(Ordering) -> Value;
type Answer = Result<Value, ExecutionError>;

fn add_functions(context: &mut Context) {
    let mut added = vec![
        context.add_function("quantity", |text: Arc<String>| quantity(&text)),
        context.add_function("semver", |text: Arc<String>| version(&text)),
        context.add_function("isQuantity", |text: Arc<String>| quantity(&text).is_ok()),
        context.add_function("isSemver", |text: Arc<String>| version(&text).is_ok()),
    ];
    let comparisons: [(&str, Comparison); 3] = [
        ("compareTo", |order| Value::Int(order as i64)),
        ("isGreaterThan", |order| order.is_gt().into()),
        ("isLessThan", |order| order.is_lt().into()),
    ];
    for (name, answer) in comparisons {
        added.push(context.add_function(name, move |This(this): This<Argument>, other: Argument| -> Answer {
            match (this.downcast_ref(), other.downcast_ref()) {
                (Some(Scalar::Quantity(a)), Some(Scalar::Quantity(b))) => Ok(answer(a.cmp(b))),
                (Some(Scalar::Version(a)), Some(Scalar::Version(b))) => Ok(answer(a.cmp_precedence(b))),
                _ => Err(ExecutionError::function_error(name, "it compares two quantities or two versions")),
            }
        }));
    }
    for name in ["major", "minor", "patch", "asInteger", "asApproximateFloat"] {
        added.push(context.add_function(name, move |This(this): This<Argument>| -> Answer {
            Ok(match (name, this.downcast_ref()) {
                ("major", Some(Scalar::Version(it))) => Value::Int(it.major as i64),
                ("minor", Some(Scalar::Version(it))) => Value::Int(it.minor as i64),
                ("patch", Some(Scalar::Version(it))) => Value::Int(it.patch as i64),
                ("asInteger", Some(Scalar::Quantity(it))) if it % 1000 == 0 => Value::Int(it / 1000),
                ("asApproximateFloat", Some(Scalar::Quantity(it))) => Value::Float(*it as f64 / 1e3),
                _ => return Err(ExecutionError::function_error(name, "it does not apply to this value")),
            })
        }));
    }
    added.into_iter().for_each(|result| result.expect("no name is taken"));
}

fn quantity(text: &str) -> Answer {
    Ok(Scalar::Quantity(parse_millis(text).map_err(|error| ExecutionError::function_error("quantity", error))?).into())
}

fn version(text: &str) -> Answer {
    Ok(Scalar::Version(text.parse().map_err(|error| ExecutionError::function_error("semver", error))?).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(expression: &str) -> Verdict {
        let json = r#"{"name": "gpu-0", "capacity": {"memory": {"value": "23028Mi"}},
            "attributes": {"model": {"string": "A10G"}, "cuda": {"version": "8.6.0"}, "pci.io/bus": {"int": 3}}}"#;
        let device = tenon_api::read_device(&"gpu.io".into(), json).unwrap();
        Selectors::default().accept([&expression.into()].into_iter(), &device)
    }

    #[test]
    fn selectors_read_attributes_capacities_and_versions() {
        for (expression, expected) in [
            ("device.driver == 'gpu.io' && device.attributes['pci.io'].bus == 3", true),
            ("device.attributes['gpu.io'].model.lowerAscii().matches('^a10')", true),
            ("device.capacity['gpu.io'].memory.compareTo(quantity('24Gi')) >= 0", false),
            ("device.capacity['gpu.io'].memory == quantity('23028Mi')", true),
            (
                "cel.bind(it, device.attributes['gpu.io'], it.cuda.isGreaterThan(semver('8.0.0')) && it.cuda.minor() == 6)",
                true,
            ),
            ("has(device.attributes['other.io'].model)", false),
            ("'other.io' in device.attributes && device.attributes['other.io'].model == 'x'", false),
            ("device.attributes['gpu.io'].?tier.orValue('low') == 'low'", true),
        ] {
            assert_eq!(verdict(expression), Ok(expected), "{expression}");
        }
    }

    #[test]
    fn a_faulty_selector_is_an_error_and_not_a_refusal() {
        let (deep, long) = (format!("{}true{}", "(".repeat(4000), ")".repeat(4000)), "true && ".repeat(2000));
        for expression in ["device.attributes['gpu.io'].tier == 1", "device.driver", "device.(", &deep, &long] {
            assert!(verdict(expression).is_err(), "{expression:.40}");
        }
    }
}
