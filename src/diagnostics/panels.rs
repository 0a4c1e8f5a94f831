//! Computes the panels that were requested and apply to a fit.

use super::covariates::Covariates;
use super::types::{Diagnostics, Level};
use super::univariate::UnivariateFit;
use crate::error::{Error, UsageError};
use crate::fit::{Analysis, Fit, Intervals, PanelKind, Panels};
use crate::inference::random_effects::estimate_random_effects;

/// Each has two panels.
const MAX_PLOTTED_EFFECTS: usize = 4;

impl Analysis<'_> {
    pub fn diagnose(&self) -> Result<(Fit, Diagnostics), Error> {
        self.with_fit(|context| {
            let fitted = context.to_fitted_model(self)?;
            let mut diagnostics = Diagnostics {
                model: fitted.fit.model.clone(),
                variable: self.get_variable_name(),
                level: fitted.fit.level,
                labels: self.options.plot.labels.clone(),
                ..Diagnostics::default()
            };
            // Rows that lack the observed variable, as in a selection model, cannot be plotted.
            let is_complete = |fit: &UnivariateFit| {
                self.frame.get_placeholder_rows(fit.x.input_index()).is_empty()
            };
            let (fitter, mut data) = (&context.fitter, context.fitter.data.select_rows(None));
            let mut averaged = None;
            if fitter.model.has_random_effects() {
                let effects = &fitter.model.latents.effects;
                diagnostics.effects = estimate_random_effects(
                    fitter,
                    &fitted.point,
                    &self.frame,
                    None,
                    &effects[..effects.len().min(MAX_PLOTTED_EFFECTS)],
                );
                averaged = fitted.condition_on_levels(&[], &mut data).ok();
            }
            let row_model = if fitter.model.has_random_effects() {
                averaged.as_ref()
            } else {
                (!fitter.model.series.is_sequential()).then_some(&fitted)
            };
            if let Some(univariate) =
                row_model.and_then(|it| UnivariateFit::new(it, &data)).filter(is_complete)
            {
                self.add_data_panels(&univariate, &mut diagnostics)?;
            }
            self.add_series_panels(&context, &fitted, &mut diagnostics);
            diagnostics.panels = self.select_panels(&diagnostics)?;
            if diagnostics.panels.contains(&PanelKind::Profiles) {
                diagnostics.profiles = context.compute_profiles(&fitted.fit, self.options)?;
            }
            Ok((fitted.fit, diagnostics))
        })
    }

    fn get_variable_name(&self) -> String {
        match &self.compiled.model().distribution.variables[..] {
            [x] => self.frame.get_input_name(x.input_index()).to_owned(),
            _ => "the data".to_owned(),
        }
    }

    fn add_data_panels(
        &self,
        fit: &UnivariateFit,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        let all_rows: Vec<usize> = (0..fit.data.row_count).collect();
        diagnostics.variable_levels = fit.get_levels().to_vec();
        diagnostics.distribution = fit.build_overlay(diagnostics.variable.clone());
        diagnostics.rootogram = fit.compute_rootogram();
        diagnostics.survival = fit.compute_survival(&all_rows);
        if diagnostics.distribution.is_none() {
            diagnostics.residuals = fit.compute_residuals(self.options.seed);
        }
        let covariates = Covariates::new(self, fit)?;
        let x = covariates.choose_axis(diagnostics.survival.is_some());
        if let Some(x) =
            x.filter(|_| !fit.get_levels().is_empty() && self.options.plot.by.is_none())
        {
            for (name, level) in fit.get_levels().iter().zip(1..) {
                let response = fit.compute_level_response(
                    &covariates,
                    x,
                    None,
                    &all_rows,
                    Some(f64::from(level)),
                );
                diagnostics.levels.push(Level { name: name.clone(), response, survival: None });
            }
            diagnostics.response = diagnostics.levels[0].response.clone();
            diagnostics.by = Some(diagnostics.variable.clone());
            return Ok(());
        }
        diagnostics.response =
            x.and_then(|x| fit.compute_response(&covariates, x, None, &all_rows));
        let Some((by, groups)) = covariates.choose_grouping(x)? else { return Ok(()) };
        diagnostics.by = Some(by.name.to_owned());
        for group in groups {
            let mut rows = all_rows.clone();
            rows.retain(|row| (group.min..=group.max).contains(&by.get(*row)));
            let x = x.filter(|x| x.name != by.name);
            diagnostics.levels.push(Level {
                name: group.name,
                response: x.and_then(|x| {
                    fit.compute_response(&covariates, x, Some((by, group.typical_value)), &rows)
                }),
                survival: fit.compute_survival(&rows),
            });
        }
        Ok(())
    }

    /// The panels to draw, in order, with [`PanelKind::Fit`] resolved.
    fn select_panels(&self, diagnostics: &Diagnostics) -> Result<Vec<PanelKind>, UsageError> {
        use PanelKind::*;
        let Diagnostics { distribution, survival, residuals, response, rootogram, .. } =
            diagnostics;
        let has_scatter =
            residuals.as_ref().is_some_and(|residuals| residuals.against_fitted.is_some());
        let is_axis_chosen = self.options.plot.x.is_some();
        let candidates = [
            (Series, diagnostics.series.is_some()),
            (
                Survival,
                survival.is_some() && !is_axis_chosen && !self.is_censored_regression(diagnostics),
            ),
            (Response, response.is_some()),
            (Survival, survival.is_some()),
            (Histogram, distribution.is_some()),
            (Rootogram, rootogram.is_some()),
            (Cdf, distribution.is_some()),
            (Residuals, has_scatter),
            (Qq, distribution.is_some() || residuals.is_some()),
            (Autocorrelation, diagnostics.autocorrelation.is_some()),
            (Effects, !diagnostics.effects.is_empty()),
        ];
        let mut available: Vec<PanelKind> =
            candidates.iter().filter(|kind| kind.1).map(|kind| kind.0).collect();
        let mut panels = match &self.options.plot.panels {
            Panels::Only(requested) => {
                let resolve = |&kind: &PanelKind| {
                    match kind {
                        Profiles => Some(kind),
                        _ => available.iter().copied().find(|panel| kind == Fit || *panel == kind),
                    }
                    .ok_or(UsageError::Unavailable {
                        operation: "a requested panel",
                        requirement: kind.describe_requirement(),
                    })
                };
                requested.iter().map(resolve).collect::<Result<_, _>>()?
            }
            panels => {
                let has_profiles = *panels == Panels::All
                    || self.options.intervals == Intervals::Profile
                    || available.is_empty();
                available.extend(has_profiles.then_some(Profiles));
                available
            }
        };
        let mut seen = std::collections::HashSet::new();
        panels.retain(|kind| seen.insert(*kind as usize));
        Ok(panels)
    }

    /// Whether the variable is censored but is no duration, as in a tobit model.
    fn is_censored_regression(&self, diagnostics: &Diagnostics) -> bool {
        let variables = &self.compiled.model().distribution.variables;
        diagnostics.response.is_some()
            && variables.iter().any(|x| x.domain.compute_range().lo < 0.0)
    }
}

impl PanelKind {
    fn describe_requirement(self) -> &'static str {
        match self {
            PanelKind::Response => "a density of one variable with a covariate, for `response`",
            PanelKind::Series | PanelKind::Autocorrelation => {
                "a density of one variable in a series, for `series` and `autocorrelation`"
            }
            PanelKind::Effects => "random effects, for `effects`",
            PanelKind::Survival => "censored rows, for `survival`",
            PanelKind::Histogram | PanelKind::Cdf => {
                "uncensored rows with no covariate, for `histogram` and `cdf`"
            }
            PanelKind::Rootogram => "uncensored counts, for `rootogram`",
            PanelKind::Residuals => "a density of one variable with a covariate, for `residuals`",
            PanelKind::Fit | PanelKind::Qq | PanelKind::Profiles => "a density of one variable",
        }
    }
}
