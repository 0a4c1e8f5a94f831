//! A complete model: its family, observation scheme, regressions and reports.

use super::distribution::Distribution;
use super::domain::DomainConstraint;
use super::error::{ModelError, ModelErrorKind};
use super::family::{Family, build_family};
use super::latent::{LatentStructure, Prior, match_latent};
use super::library::Library;
use super::observation_scheme::ObservationScheme;
use super::parameter::ModelParameter;
use super::random_statement::{check_acyclic, lower_random_statements};
use super::random_terms::{TermLowering, build_scale_formula};
use super::regression::{Regression, apply_links, build_regressions};
use super::row::{ConstraintKind, RowLikelihood};
use super::sample_terms::SampleTerms;
use super::scope::Scope;
use super::series::{SeriesStructure, unroll_recursions};
use super::statements::resolve_ambiguous_regressions;
use crate::expr::{Expr, LatentId, Leaf, ParameterId};
use crate::syntax::{ModelFile, Name, StatementKind};

/// A model with every name resolved, not yet bound to data.
#[derive(Clone)]
pub struct CheckedModel {
    pub name: String,
    /// The parsed statements, including those that the caller added.
    pub file: ModelFile,
    /// `Param(i)` is the i-th, or `Predictor(i)` if it is regressed.
    pub parameters: Vec<ModelParameter>,
    /// Lowers further formulas, and lists the inputs of all formulas lowered so far.
    pub scope: Scope,
    /// The distribution of an observation, before censoring and truncation.
    pub distribution: Distribution,
    pub observation_scheme: ObservationScheme,
    pub regressions: Vec<Regression>,
    /// `distribution` and `row` are conditional on these variables.
    pub latents: LatentStructure,
    pub series: SeriesStructure,
    /// They are lowered once the names of the columns are known.
    pub reports: Vec<Name>,
    pub row: RowLikelihood,
    pub sample_terms: SampleTerms,
    /// The log-density before links are applied, for inferring the parameters' scales.
    pub unlinked_log_density: Expr,
    /// The domain constraints on the arguments of the model after `~`.
    domain_constraints: Vec<DomainConstraint>,
}

impl CheckedModel {
    pub fn new(
        name: &str,
        mut file: ModelFile,
        library: Library,
    ) -> Result<CheckedModel, ModelError> {
        resolve_ambiguous_regressions(&mut file);
        let (
            Family { mut scope, mut parameters, mut domain_constraints, row_condition },
            distribution,
        ) = build_family(&file, library)?;
        if parameters.is_empty() {
            return Err(ModelErrorKind::NoParameter.into());
        }
        let regressions = build_regressions(name, &file, &parameters)?;
        let mut latents = lower_random_statements(&file, &mut scope)?;
        let mut terms = TermLowering {
            scope: &mut scope,
            parameters: &mut parameters,
            constraints: &mut domain_constraints,
            latents: &mut latents,
            levels: &file.resolved_levels,
        };
        regressions.iter().try_for_each(|regression| terms.lower_regression(regression))?;
        domain_constraints
            .extend(latents.iter_priors().flat_map(|prior| prior.constraints.clone()));
        scope.regressed =
            regressions.iter().map(|r| parameters[r.parameter].name.text.clone()).collect();
        // In a density `pi` and `inf` are the constants.
        scope.ambiguous_constants.retain(|name| name.text == "e");
        let scheme = ObservationScheme {
            row_condition,
            ..ObservationScheme::new(&file, &mut scope, &distribution)?
        };
        domain_constraints.extend(scope.take_index_checks());
        scope.distribution = Some(distribution.clone());
        let sample_terms = SampleTerms::lower(&file, &mut scope)?;
        for (index, parameter) in parameters.iter().enumerate() {
            if regressions.iter().all(|regression| regression.parameter != index) {
                domain_constraints.extend(parameter.get_coupled_constraints(index));
            }
        }
        let link = |formula: &Expr| latents.add_random_terms(&apply_links(formula, &regressions));
        let log_density = distribution.build_guarded_log_density();
        let observation = [scheme.restrict_distribution(&distribution).build_guarded_log_density()];
        let series = SeriesStructure::new(&file, &mut scope, &observation, &latents)?;
        series.check_weights(&scheme, &scope.inputs)?;
        let (log_density, priors) = match series.is_sequential() {
            true => unroll_recursions(&log_density, &latents, &scope.inputs),
            false => (log_density, latents.clone()),
        };
        let unlinked_log_density =
            build_scale_formula(&log_density, &priors, &regressions, parameters.len());
        let (distribution, scheme) = (distribution.map(link), scheme.map(link));
        let domain_constraints: Vec<_> = domain_constraints.iter().map(|c| c.map(link)).collect();
        let latents = latents.map(link);
        check_acyclic(&latents)?;
        let model = CheckedModel {
            name: name.to_owned(),
            sample_terms,
            latents,
            series,
            row: RowLikelihood::new(&distribution, &scheme, &domain_constraints),
            file,
            parameters,
            scope,
            distribution,
            observation_scheme: scheme,
            regressions,
            reports: Vec::new(),
            unlinked_log_density,
            domain_constraints,
        }
        .add_recursion_kinks();
        let reports = model.check_reports()?;
        model.check_parameters_used()?;
        model.check_sample_terms()?;
        Ok(CheckedModel { reports, ..model })
    }

    /// The same statements, with these `ModelFile::resolved_levels`.
    pub fn with_levels(
        &self,
        resolved_levels: std::collections::BTreeMap<String, Vec<String>>,
    ) -> Result<CheckedModel, ModelError> {
        CheckedModel::new(
            &self.name,
            ModelFile { resolved_levels, ..self.file.clone() },
            self.scope.library.clone(),
        )
    }

    /// The same model with its density divided by exp(`log_mass`).
    pub fn divide_density(&self, log_mass: &Expr) -> CheckedModel {
        self.with_distribution(self.distribution.divide_density(log_mass))
    }

    pub fn with_distribution(&self, distribution: Distribution) -> CheckedModel {
        CheckedModel { distribution, ..self.clone() }.rebuild_row()
    }

    /// Applies `transform` to each formula of the likelihood.
    pub fn map_formulas(&self, transform: impl Fn(&Expr) -> Expr) -> CheckedModel {
        CheckedModel {
            distribution: self.distribution.map(&transform),
            observation_scheme: self.observation_scheme.map(&transform),
            domain_constraints: self.domain_constraints.iter().map(|c| c.map(&transform)).collect(),
            latents: self.latents.map(&transform),
            sample_terms: self.sample_terms.map(&transform),
            unlinked_log_density: transform(&self.unlinked_log_density),
            ..self.clone()
        }
        .rebuild_row()
    }

    pub(super) fn rebuild_row(self) -> CheckedModel {
        let CheckedModel { distribution, observation_scheme, domain_constraints, .. } = &self;
        let row = RowLikelihood::new(distribution, observation_scheme, domain_constraints);
        CheckedModel { row, ..self }.add_recursion_kinks()
    }

    fn add_recursion_kinks(mut self) -> CheckedModel {
        self.list_recursion_formulas().iter().for_each(|formula| self.row.add_kinks(formula));
        self
    }

    /// The arguments and the defaults of the recursive inputs.
    pub fn list_recursion_formulas(&self) -> Vec<Expr> {
        self.series
            .iter_formulas(&self.scope.inputs)
            .map(|formula| self.apply_links(formula))
            .collect()
    }

    /// The model without its regressions, censoring, weights and reports.
    pub fn to_distribution_only(&self) -> Result<CheckedModel, ModelError> {
        use StatementKind::*;
        let mut file = self.file.clone();
        file.statements.retain(|statement| {
            let kind = &statement.kind;
            if let Constraint(value, _) = kind {
                // A coefficient has no meaning without its regression.
                return !self
                    .scope
                    .coefficients
                    .iter()
                    .any(|it| value.span.range.contains(&it.span.range.start));
            }
            !matches!(
                kind,
                Regress { .. } | Report(..) | Censored(..) | CensoredBetween(..) | Weights(..)
            )
        });
        CheckedModel::new(&self.name, file, self.scope.library.clone())
    }

    /// Whether the log-likelihood is the sum of `row` over the rows. Anything that reads `row` or
    /// `distribution` as the whole model needs this.
    pub fn has_independent_rows(&self) -> bool {
        self.latents.is_empty() && !self.series.is_sequential()
    }

    /// Whether the model has latent variables, and no recursion.
    pub fn has_random_effects(&self) -> bool {
        !self.latents.is_empty() && !self.series.is_sequential()
    }

    /// Whether a report evaluates a linear predictor that has random-effects terms, which are then 0.
    pub fn has_reports_at_zero_effects(&self) -> bool {
        let mut scope = self.scope.clone();
        self.reports.iter().for_each(|name| drop(scope.resolve_name(name)));
        !self.latents.predictor_terms.is_empty() && !scope.row_operations.is_empty()
    }

    pub fn has_sampling_weights(&self) -> bool {
        self.observation_scheme.weight_kind == crate::syntax::WeightKind::Sampling
    }

    pub fn get_regression(&self, parameter: usize) -> Option<&Regression> {
        self.regressions.iter().find(|regression| regression.parameter == parameter)
    }

    /// The differentiation variables of the row log-likelihood, one per parameter.
    pub fn get_parameter_leaves(&self) -> Vec<Leaf> {
        let leaf = |index| match self.get_regression(index) {
            Some(_) => Leaf::Predictor(ParameterId(index)),
            None => Leaf::Param(ParameterId(index)),
        };
        (0..self.parameters.len()).map(leaf).collect()
    }

    /// Replaces each regressed parameter in `formula` with the inverse link of its predictor.
    pub fn apply_links(&self, formula: &Expr) -> Expr {
        apply_links(formula, &self.regressions)
    }

    /// The last element of each simplex that is not regressed, with the names of the other elements.
    /// They are the first `reports`.
    pub fn list_dependent_elements(&self) -> Vec<(Name, Vec<String>)> {
        let mut elements = self.scope.list_dependent_elements();
        elements
            .retain(|(_, others)| !others.iter().any(|name| self.scope.regressed.contains(name)));
        elements
    }

    fn check_sample_terms(&self) -> Result<(), ModelError> {
        let mut statements = self.file.statements.iter();
        match statements.find(|it| {
            matches!(it.kind, StatementKind::Extended(_) | StatementKind::Constraint(..))
        }) {
            Some(statement) if !self.has_independent_rows() => Err(ModelError::unsupported(
                "this statement",
                "independent rows, with no random variable or recursion",
                &statement.span,
            )),
            _ => Ok(()),
        }
    }

    /// Checks the reports and unused `let`s as far as that needs no table. Returns the reports' names.
    fn check_reports(&self) -> Result<Vec<Name>, ModelError> {
        let mut scope = self.scope.clone();
        let mut reports: Vec<Name> =
            self.list_dependent_elements().into_iter().map(|it| it.0).collect();
        for statement in &self.file.statements {
            match &statement.kind {
                StatementKind::Let(name, _) => drop(scope.resolve_name(name)?),
                StatementKind::Report(name, _) => {
                    let formula = scope.resolve_name(name)?;
                    let is_used = |r: &&Regression| {
                        formula.contains_leaf(Leaf::Param(ParameterId(r.parameter)))
                    };
                    if let Some(regression) = self.regressions.iter().find(is_used) {
                        let regressed = self.parameters[regression.parameter].name.text.clone();
                        return Err(ModelErrorKind::RegressedInScalar { name: regressed }
                            .with_span(&name.span));
                    }
                    scope.check_no_columns(&formula, &name.span)?;
                    reports.push(name.clone());
                }
                _ => {}
            }
        }
        Ok(reports)
    }

    fn check_parameters_used(&self) -> Result<(), ModelError> {
        if let Some(span) = &self.distribution.density_span
            && self.distribution.log_density.as_constant().is_some_and(|log| !log.is_finite())
        {
            return Err(ModelErrorKind::NeverPositive.with_span(span));
        }
        let support = self.row.constraints.iter().filter(|c| c.kind == ConstraintKind::Support);
        let formulas = support.map(|constraint| &constraint.slack).chain([&self.row.stabilized]);
        let priors = self.latents.list_formulas();
        let formulas = formulas.chain(&self.row.latent_slacks);
        let mut used: Vec<Leaf> = formulas.flat_map(Expr::collect_leaves).collect();
        let parents = self.latents.iter_priors().flat_map(Prior::list_parents);
        used.extend(parents.map(|index| Leaf::Latent(LatentId(index))));
        let mut lagged: Vec<_> =
            used.iter().copied().filter_map(match_latent).map(|it| it.0).collect();
        for (index, variable) in self.latents.variables.iter().enumerate() {
            let leaves =
                variable.prior.list_formulas().into_iter().flat_map(|it| it.collect_leaves());
            lagged.extend(
                leaves.filter_map(match_latent).map(|it| it.0).filter(|other| *other != index),
            );
        }
        used.extend(lagged.into_iter().map(|index| Leaf::Latent(LatentId(index))));
        let mut variables = self.latents.variables.iter().enumerate();
        if let Some((_, variable)) =
            variables.find(|it| !used.contains(&Leaf::Latent(LatentId(it.0))))
        {
            return Err(ModelErrorKind::UnusedVariable { name: variable.name.clone() }
                .with_span(&variable.span));
        }
        used.extend(
            priors.iter().chain(&self.list_recursion_formulas()).flat_map(Expr::collect_leaves),
        );
        used.extend(self.sample_terms.build_sum().collect_leaves());
        let unused = self.get_parameter_leaves().iter().position(|leaf| !used.contains(leaf));
        let Some(Name { text, span, .. }) = unused.map(|index| &self.parameters[index].name) else {
            return Ok(());
        };
        // A misspelt parameter is resolved as a column, which is the error to report.
        let unused = || ModelErrorKind::UnusedParameter { name: text.clone() }.with_span(span);
        Err(self.scope.find_misspelling(text).unwrap_or_else(unused))
    }
}
