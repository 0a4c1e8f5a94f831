//! Lowers `random` statements.

use super::callee::{BoundCall, Callee};
use super::domain::DomainConstraint;
use super::error::{ModelError, ModelErrorKind};
use super::input::{InputSource, ModelInput};
use super::latent::{
    Grouping, LatentStructure, LatentVariable, NormalForm, Prior, RandomEffect, to_latent_leaf,
};
use super::scope::{Scope, Symbol};
use crate::expr::{Expr, Interval, LatentId, Leaf};
use crate::syntax::{
    Formula, ModelFile, ModelReference, Name, RandomVariable, Span, StatementKind,
};

/// Values of the variable, the mean and the standard deviation at which a density is compared with
/// the normal one.
const NORMAL_PROBES: [[f64; 3]; 4] =
    [[0.3, 1.1, 0.7], [2.9, -0.4, 1.9], [17.0, 3.0, 0.6], [0.01, -5.0, 23.0]];
/// The relative rounding error of a log-density that is a few operations deep.
const PROBE_TOLERANCE: f64 = 1e-12;

pub(super) fn lower_random_statements(
    file: &ModelFile,
    scope: &mut Scope,
) -> Result<LatentStructure, ModelError> {
    let mut latents = LatentStructure::default();
    for statement in &file.statements {
        let StatementKind::Random(RandomVariable { name, distribution, by, initial }) =
            &statement.kind
        else {
            continue;
        };
        let index = latents.variables.len();
        let value = scope.resolve_name(name)?;
        let prior = lower_prior(scope, distribution, index)?;
        let initial = initial.as_ref().map(|it| lower_prior(scope, it, index)).transpose()?;
        let grouping = latents.intern_grouping(lower_grouping(scope, by));
        let (name, span) = (name.text.clone(), statement.span.clone());
        latents.effects.push(RandomEffect { name: name.clone(), grouping, value });
        latents.variables.push(LatentVariable { name, span, grouping, prior, initial });
    }
    Ok(latents)
}

pub(super) fn lower_grouping(scope: &mut Scope, columns: &[Name]) -> Grouping {
    let names: Vec<&str> = columns.iter().map(|column| column.text.as_str()).collect();
    let add_input = |column: &Name| scope.add_term_column(column, InputSource::Categorical);
    Grouping {
        name: if columns.is_empty() { "row".to_owned() } else { names.join(":") },
        inputs: columns.iter().map(add_input).collect(),
    }
}

fn lower_prior(
    scope: &mut Scope,
    ModelReference { model, arguments }: &ModelReference,
    index: usize,
) -> Result<Prior, ModelError> {
    let call = scope.bind_call(model, arguments)?;
    if call.callee.distribution.variables.len() != 1 || !call.callee.distribution.is_density {
        return Err(ModelError::not_callable(model, "`random` needs the density of one variable"));
    }
    let (leaf, points) = (Leaf::Latent(LatentId(index)), [to_latent_leaf(index)]);
    let arguments = call.callee.arguments.iter().map(|it| Expr::leaf(it.1, Interval::ANY));
    if arguments.map(|it| call.substitute(&it, &[])).any(|it| it.contains_leaf(leaf)) {
        return Err(create_cycle_error(&scope.get_latent_name(index), model));
    }
    let mut distribution =
        call.callee.distribution.map(|formula| call.substitute(formula, &points));
    distribution.variables[0].leaf = leaf;
    distribution.density_span = Some(model.span.clone());
    let normal = find_normal_form(&call);
    let constraints = match &normal {
        Some(NormalForm { sd, .. }) => vec![DomainConstraint {
            predicate: Expr::from(0.0).less_equal(sd),
            inclusive: true,
            source_text: "standard deviation >= 0".to_owned(),
        }],
        None => call.get_domain_constraints(&points),
    };
    Ok(Prior { distribution, normal, constraints })
}

fn create_cycle_error(name: &str, model: &Name) -> ModelError {
    let path = format!("the distribution of {name} uses {name}");
    ModelErrorKind::CircularDefinition { name: name.to_owned(), path }.with_span(&model.span)
}

/// The arguments that are the mean and the standard deviation, if the callee is normal in its
/// variable or in the logarithm of its variable.
pub(super) fn find_normal_form(call: &BoundCall) -> Option<NormalForm> {
    let Callee { distribution, arguments, .. } = &*call.callee;
    let ([x], [(_, first), (_, second)]) = (&distribution.variables[..], &arguments[..]) else {
        return None;
    };
    let is_logarithmic = match (&x.domain.lower, &x.domain.upper) {
        _ if x.domain.is_discrete() => return None,
        (None, None) => false,
        (Some(lower), None) if lower.value.is_constant(0.0) => true,
        _ => return None,
    };
    let log_density = distribution.build_guarded_log_density();
    let is_normal = |&[mean_leaf, sd_leaf]: &[Leaf; 2]| {
        NORMAL_PROBES.iter().all(|&[value, mean, sd]| {
            let values = [(x.leaf, value), (mean_leaf, mean), (sd_leaf, sd)];
            let get_value = |leaf| values.iter().find(|it| it.0 == leaf).map(|it| it.1.into());
            let (linked, log_jacobian) =
                if is_logarithmic { (value.ln(), value.ln()) } else { (value, 0.0) };
            let expected = -0.5 * ((linked - mean) / sd).powi(2)
                - (sd * std::f64::consts::TAU.sqrt()).ln()
                - log_jacobian;
            (log_density.substitute(get_value).as_constant())
                .is_some_and(|actual| (actual / expected - 1.0).abs() < PROBE_TOLERANCE)
        })
    };
    let leaves = [[*first, *second], [*second, *first]].into_iter().find(is_normal)?;
    let [mean, sd] = leaves.map(|leaf| call.substitute(&Expr::leaf(leaf, Interval::ANY), &[]));
    Some(NormalForm { mean, sd })
}

/// Rejects variables whose distributions use each other.
pub(super) fn check_acyclic(latents: &LatentStructure) -> Result<(), ModelError> {
    latents.sort_topologically().map(drop).map_err(|index| {
        let LatentVariable { name, span, .. } = &latents.variables[index];
        let path = "the distributions of `random` variables use each other".to_owned();
        ModelErrorKind::CircularDefinition { name: name.clone(), path }.with_span(span)
    })
}

impl Scope {
    /// The leaf of the `random` variable with this `index`, bounded by its distribution's support.
    pub(super) fn lower_latent(
        &mut self,
        index: usize,
        prior: &ModelReference,
    ) -> Result<Expr, ModelError> {
        let call = self.bind_call(&prior.model, &prior.arguments)?;
        let variable = call.callee.distribution.variables.first();
        let domain = variable.map(|x| x.domain.map(|bound| call.substitute(bound, &[])));
        let range = domain.map_or(Interval::ANY, |domain| domain.compute_range());
        Ok(Expr::leaf(Leaf::Latent(LatentId(index)), range))
    }

    /// Whether `name` is declared by another source than its own. The author of an added statement
    /// may not know that a built-in model names its variable `x`, and means the file's column.
    fn is_declared_elsewhere(&self, name: &str, span: &Span) -> bool {
        self.declared.get(name).is_some_and(|(_, declaration)| declaration.source != span.source)
    }

    pub(super) fn is_term_column(&self, name: &Name) -> bool {
        self.is_column(&name.text)
            || self.is_declared_elsewhere(&name.text, &name.span) && !self.is_definition(&name.text)
    }

    fn is_definition(&self, name: &str) -> bool {
        matches!(self.declared.get(name), Some((Symbol::Let(_), _)))
    }

    /// The input for a grouping column, or for a column in a random-effects term.
    pub(super) fn add_term_column(&mut self, column: &Name, source: InputSource) -> usize {
        let is_file_column = self.is_declared_elsewhere(&column.text, &column.span);
        let input = ModelInput {
            name: column.text.clone(),
            span: column.span.clone(),
            source,
            is_file_column,
        };
        match self.intern_input(input) {
            Leaf::Column(id) => id.0,
            _ => 0,
        }
    }

    /// Lowers a formula in a random-effects term.
    pub(super) fn lower_term_formula(&mut self, formula: &Formula) -> Result<Expr, ModelError> {
        let mut local_scope = self.clone();
        for name in self.declared.keys().filter(|name| !self.is_definition(name)) {
            if self.is_declared_elsewhere(name, &formula.span) {
                local_scope.shadow_with_column(name);
            }
        }
        let lowered = local_scope.lower_data(formula, "a random-effects term")?;
        self.inputs = local_scope.inputs;
        Ok(lowered)
    }
}
