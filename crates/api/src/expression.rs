//! The CEL expressions that some fields hold.

use std::sync::{Arc, LazyLock};

use cel::{Context, Env, Program, RuntimeOptions, extensions};

/// Kubernetes' limit for a device selector.
const MOST_BYTES: usize = 10 * 1024;
const MOST_ITERATIONS: u64 = 100_000;
/// Parsing and evaluating take a dozen calls for each level of an expression.
const STACK_BYTES: usize = 256 << 20;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    let libraries = [extensions::bindings, extensions::strings, extensions::sets, extensions::lists];
    libraries.into_iter().for_each(|library| env.add_extension(library).expect("the libraries do not overlap"));
    env.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    Arc::new(env)
});

/// An expression that has been parsed.
#[derive(Clone, Debug)]
pub struct Expression {
    text: Arc<str>,
    program: Arc<Program>,
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Expression {
    /// Parses it, or says why that fails.
    pub fn new(text: &str) -> Result<Self, String> {
        if text.len() > MOST_BYTES {
            return Err(format!("it is longer than {MOST_BYTES} bytes"));
        }
        let program = with_deep_stack(|| ENV.compile(text).map_err(|errors| errors.to_string()));
        let program = program.map_err(|errors| errors.lines().next().unwrap_or_default().to_owned())?;
        Ok(Self { text: text.into(), program: Arc::new(program) })
    }

    /// Gives `work` the program, and a context to add variables and functions to.
    pub fn run<T: Send>(&self, work: impl FnOnce(&Program, Context<'static, 'static>) -> T + Send) -> T {
        with_deep_stack(|| work(&self.program, Context::with_env(ENV.clone())))
    }
}

fn with_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        thread.expect("a thread").join().expect("CEL does not panic")
    })
}
