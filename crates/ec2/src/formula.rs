//! The CEL expressions by which `spec.kubelet` makes `maxPods` and reserved amounts depend on the instance type.

use std::cmp::Ordering;

use cel::{ExecutionError, Value};
use tenon_api::Expression;

/// What an expression may read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variables<'a> {
    pub instance_type: &'a str,
    pub vcpus: i64,
    pub memory_mib: i64,
    pub default_enis: i64,
    pub ips_per_eni: i64,
    pub max_pods: i64,
}

const SAMPLE: Variables =
    Variables { instance_type: "m5.large", vcpus: 2, memory_mib: 8192, default_enis: 3, ips_per_eni: 10, max_pods: 29 };

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Formula(Expression);

impl Formula {
    /// Tries it on one type, which finds unknown names and results that are no number.
    pub fn new(text: &str) -> Result<Self, String> {
        let formula = Self(Expression::new(text)?);
        match formula.run(SAMPLE) {
            Err(error @ ExecutionError::UndeclaredReference(_)) => Err(error.to_string()),
            Ok(Value::Int(_) | Value::Float(_)) | Err(_) => Ok(formula),
            Ok(_) => Err("it gives no number".to_owned()),
        }
    }

    /// Its result, unless it fails or is negative for this type. The setting is then left out, as by Karpenter.
    pub fn count(&self, variables: Variables) -> Option<i64> {
        let result = match self.run(variables).ok()? {
            Value::Int(number) => number,
            Value::Float(number) if number.is_finite() => number as i64,
            _ => return None,
        };
        (0..=i64::from(i32::MAX)).contains(&result).then_some(result)
    }

    /// Its result as a quantity of this resource, in Karpenter's units and rounded up as there.
    pub fn quantity(&self, resource: &str, variables: Variables) -> Option<String> {
        let (step, unit) = match resource {
            "cpu" => (10, "m"),
            "memory" => (16, "Mi"),
            "ephemeral-storage" => (1, "Gi"),
            _ => (1, ""),
        };
        Some(format!("{}{unit}", self.count(variables)?.unsigned_abs().next_multiple_of(step)))
    }

    fn run(&self, it: Variables) -> Result<Value, ExecutionError> {
        self.0.run(|program, mut context| {
            context.add_variable_from_value("instance_type", it.instance_type);
            let names = ["vcpus", "memory_mib", "default_enis", "ips_per_eni", "max_pods"];
            let values = [it.vcpus, it.memory_mib, it.default_enis, it.ips_per_eni, it.max_pods];
            names.into_iter().zip(values).for_each(|(name, value)| context.add_variable_from_value(name, value));
            for (name, wins) in [("max", Ordering::Greater), ("min", Ordering::Less)] {
                let pick = move |a: Value, b: Value| -> Result<Value, ExecutionError> {
                    let is_whole = matches!((&a, &b), (Value::Int(_), Value::Int(_)));
                    Ok(match if a.partial_cmp(&b) == Some(wins) { a } else { b } {
                        Value::Int(number) if !is_whole => Value::Float(number as f64),
                        picked => picked,
                    })
                };
                context.add_function(name, pick).expect("CEL itself has neither");
            }
            program.execute(&context)
        })
    }
}
