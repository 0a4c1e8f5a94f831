//! Finds the header's column for each of a model's names.

use std::collections::BTreeSet;

use super::column_names::ColumnAliases;
use super::inputs::{BindingMode, add_input, find_column_inputs, find_model_inputs};
use super::series::list_observed_sources;
use crate::data::{Header, Kind, Request};
use crate::error::format_name_list;
use crate::error::{DesignError, Error, OptionName};
use crate::expr::{Expr, Leaf};
use crate::model::{
    CheckedModel, InputSource, LevelOrigin, ModelErrorKind, ModelInput, Scope, SeriesFunction,
    SettingValue,
};
use crate::syntax::{Formula, Span, find_closest_match, parse_formula};

pub struct Binder<'a> {
    pub model: &'a CheckedModel,
    pub header: &'a Header,
    pub scope: Scope,
    /// Names in the model that are bound to a column with a different name, with that column's
    /// index.
    renamed: Vec<(String, usize)>,
    /// The names of the observed columns, if a simulation draws them instead of reading them.
    pub drawn_names: Vec<String>,
}

impl<'a> Binder<'a> {
    pub fn new(model: &'a CheckedModel, header: &'a Header) -> Binder<'a> {
        Binder {
            model,
            header,
            scope: model.scope.clone(),
            renamed: Vec::new(),
            drawn_names: Vec::new(),
        }
    }

    /// The two sides of `name=column`.
    pub fn parse_named_binding<'t>(
        &self,
        argument: &'t str,
    ) -> Result<Option<(&'t str, &'t str)>, Error> {
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
        let parts = argument.split_once('=').map(|(name, column)| (name.trim(), column.trim()));
        let binding = parts
            .filter(|(name, column)| is_name(name) && !name.is_empty() && !column.starts_with('='));
        Ok(if binding.is_some() && self.header.find(argument)?.is_none() { binding } else { None })
    }

    /// The index of the column with this name or 1-based position.
    fn find_column(&self, text: &str) -> Result<Option<usize>, Error> {
        let position = text
            .trim()
            .parse::<usize>()
            .ok()
            .filter(|number| (1..=self.header.names().len()).contains(number));
        Ok(self.header.find(text)?.or(position.map(|number| number - 1)))
    }

    fn build_unknown_column_error(&self, name: &str) -> Error {
        let suggestion = find_closest_match(name, self.header.names().iter().map(String::as_str))
            .map(str::to_owned);
        let (origin, columns) =
            (self.header.origin().to_owned(), format_name_list(self.header.names()));
        DesignError::UnknownColumn { name: name.to_owned(), origin, meant: suggestion, columns }
            .into()
    }

    /// Lowers a formula whose names all refer to the file's columns, not to the model's
    /// declarations.
    fn lower_column_formula(&mut self, text: &str, option: &str) -> Result<(Expr, Span), Error> {
        let formula =
            parse_formula(option, text).map_err(|_| self.build_unknown_column_error(text))?;
        let mut column_scope = self.scope.without_declarations();
        let value = column_scope.lower_data(&formula, "a column")?;
        self.scope.ambiguous_constants.append(&mut column_scope.ambiguous_constants);
        if !value.depends_on_row() {
            self.check_constant_conflicts()?;
            return Err(self.build_unknown_column_error(text));
        }
        let mut file_inputs: Vec<Expr> = Vec::new();
        let translate = |formula: &Expr, file_inputs: &[Expr]| {
            formula.substitute(|leaf| {
                if let Leaf::Column(id) = leaf { Some(file_inputs[id.0].clone()) } else { None }
            })
        };
        for mut input in column_scope.inputs {
            match &mut input.source {
                InputSource::Series(function) => {
                    *function = function.map(|it| translate(it, &file_inputs))
                }
                _ => {
                    _ = self
                        .header
                        .find(&input.name)?
                        .ok_or_else(|| self.build_unknown_column_error(&input.name))?
                }
            }
            file_inputs.push(self.scope.add_file_column(&input));
        }
        Ok((translate(&value, &file_inputs), formula.span))
    }

    pub fn bind_name(&mut self, name: &str, argument: &str) -> Result<(), Error> {
        if let Some(index) = self.find_column(argument)? {
            self.renamed.push((name.to_owned(), index));
            return Ok(());
        }
        let (value, span) = self.lower_column_formula(argument, OptionName::Columns.origin())?;
        for input in self.scope.inputs.iter_mut().filter(|input| {
            input.name == name && input.source == InputSource::Column && !input.is_file_column
        }) {
            *input = ModelInput {
                name: argument.to_owned(),
                span: span.clone(),
                source: InputSource::Formula(value.clone()),
                is_file_column: false,
            };
        }
        Ok(())
    }

    pub fn add_grouping_input(&mut self, text: &str, option: &str) -> Result<usize, Error> {
        let Some(index) = self.find_column(text)? else {
            let (value, span) = self.lower_column_formula(text, option)?;
            return Ok(add_input(
                &mut self.scope,
                text,
                &span,
                InputSource::CategoricalFormula(value),
            ));
        };
        let alias = format!("\n{text}");
        self.renamed.push((alias.clone(), index));
        Ok(add_input(
            &mut self.scope,
            &alias,
            &self.model.parameters[0].name.span,
            InputSource::Categorical,
        ))
    }

    /// The header's column for an input that is read.
    fn resolve_input_column(&self, index: usize) -> Result<usize, Error> {
        let ModelInput { name, span, is_file_column, .. } = &self.scope.inputs[index];
        let renamed = self
            .renamed
            .iter()
            .rfind(|(model_name, _)| model_name == name && !is_file_column)
            .map(|(_, column)| *column);
        if let Some(column) =
            renamed.map_or_else(|| self.header.find(name), |column| Ok(Some(column)))?
        {
            return Ok(column);
        }
        if *is_file_column
            && self.model.parameters.iter().any(|parameter| parameter.name.text == *name)
        {
            return Err(ModelErrorKind::ParameterInData { context: "this" }.with_span(span).into());
        }
        let (origin, candidates) = (self.header.origin().to_owned(), self.header.candidates());
        let columns =
            format_name_list(candidates.iter().map(|&column| &self.header.names()[column]));
        let variables = &self.model.distribution.variables;
        let needed = self.collect_dependencies(&find_model_inputs(self.model, BindingMode::Fit)).0;
        let is_read =
            |input: &usize| self.scope.inputs[*input].source.get_series_function().is_none();
        let only_input = variables.is_empty() && needed.into_iter().filter(is_read).count() == 1;
        let is_observed = variables.iter().any(|x| {
            self.collect_dependencies(&[x.input_index()]).0 == [index]
                || self.collect_dependencies(&[x.input_index()]).0 == [index, x.input_index()]
        });
        Err(match &candidates[..] {
            [only] if is_observed && variables.len() == 1 || only_input => return Ok(*only),
            _ if is_observed => DesignError::AmbiguousResponse {
                name: name.clone(),
                origin,
                count: candidates.len(),
                columns,
            },
            _ if self.scope.is_declared(name) && !is_file_column => {
                DesignError::MissingGivenColumn {
                    name: name.clone(),
                    origin,
                    span: span.clone(),
                    columns,
                }
            }
            _ => {
                let similar_column =
                    find_closest_match(name, self.header.names().iter().map(String::as_str))
                        .map(str::to_owned);
                let suggestion = self.scope.suggest_declared_name(name).or(similar_column);
                DesignError::UnknownName {
                    name: name.clone(),
                    origin,
                    span: span.clone(),
                    meant: suggestion,
                    columns,
                }
            }
        }
        .into())
    }

    /// The inputs that `roots` depend on, in topological order, and those of them that must not be
    /// missing.
    pub fn collect_dependencies(&self, roots: &[usize]) -> (Vec<usize>, BTreeSet<usize>) {
        fn visit_input(
            inputs: &[ModelInput],
            index: usize,
            required: bool,
            found: &mut (Vec<usize>, BTreeSet<usize>),
        ) {
            let (parts, required) = match &inputs[index].source {
                InputSource::Recursive(_) if found.0.contains(&index) => return,
                InputSource::Recursive(function) => {
                    found.0.push(index);
                    (function.list_inputs(), false)
                }
                InputSource::Series(function) => (function.list_inputs(), false),
                InputSource::Formula(formula) | InputSource::CategoricalFormula(formula) => {
                    (find_column_inputs(formula), required)
                }
                InputSource::IntervalBound(formula, _) => (find_column_inputs(formula), false),
                _ => (Vec::new(), required),
            };
            parts
                .into_iter()
                .filter(|part| *part != index)
                .for_each(|part| visit_input(inputs, part, required, found));
            found.1.extend(required.then_some(index));
            if !found.0.contains(&index) {
                found.0.push(index);
            }
        }
        let mut found = (Vec::new(), BTreeSet::new());
        roots.iter().for_each(|&root| visit_input(&self.scope.inputs, root, true, &mut found));
        found
    }

    fn build_request(&self, index: usize) -> Result<Option<Request>, Error> {
        let kind = match self.scope.inputs[index].source {
            InputSource::Column if self.drawn_names.contains(&self.scope.inputs[index].name) => {
                return Ok(None);
            }
            InputSource::Column => Kind::Numbers,
            InputSource::Categorical | InputSource::EqualsLevel(_) | InputSource::LevelIndex(_) => {
                Kind::Labels
            }
            InputSource::InferredType
                if let column = self.resolve_input_column(index)?
                    && self.list_declared_levels()?.iter().any(|it| it.1 == column) =>
            {
                Kind::Labels
            }
            InputSource::InferredType | InputSource::IsMissing | InputSource::ComparesDate(..) => {
                Kind::Either
            }
            _ => return Ok(None),
        };
        Ok(Some(Request { index: self.resolve_input_column(index)?, kind }))
    }

    /// The name in each `levels` statement, with its column if the header has it.
    pub fn list_declared_levels(&self) -> Result<Vec<(String, usize)>, Error> {
        let mut declared = Vec::new();
        for (name, _) in
            self.scope.level_sets.iter().filter(|it| it.1.origin == LevelOrigin::Statement)
        {
            let renamed = self.renamed.iter().rfind(|it| it.0 == *name).map(|it| it.1);
            declared
                .extend(renamed.or(self.header.find(name)?).map(|column| (name.clone(), column)));
        }
        Ok(declared)
    }

    /// Fails if a `levels` statement names neither a column nor a variable.
    pub fn check_declared_levels(&self) -> Result<(), Error> {
        let declared = self.list_declared_levels()?;
        let mut names = self
            .scope
            .level_sets
            .iter()
            .filter(|it| it.1.origin == LevelOrigin::Statement)
            .map(|it| it.0);
        let unknown = names
            .find(|name| !self.is_observed_name(name) && declared.iter().all(|it| it.0 != **name));
        unknown.map_or(Ok(()), |name| Err(self.build_unknown_column_error(name)))
    }

    /// The header's columns that these inputs depend on.
    pub fn find_source_columns(&self, roots: &[usize]) -> Result<BTreeSet<usize>, Error> {
        let mut columns = BTreeSet::new();
        for input in self.collect_dependencies(roots).0 {
            columns.extend(self.build_request(input)?.map(|request| request.index));
        }
        Ok(columns)
    }

    /// Like `find_source_columns`, without those that are read on other rows only.
    pub fn find_same_row_columns(&self, root: usize) -> Result<BTreeSet<usize>, Error> {
        let source = &self.scope.inputs[root].source;
        let default = source.get_series_function().and_then(SeriesFunction::get_default);
        let mut columns =
            BTreeSet::from_iter(self.build_request(root)?.map(|request| request.index));
        for operand in source.get_formula().or(default).into_iter().flat_map(find_column_inputs) {
            columns.extend(
                (operand != root)
                    .then(|| self.find_same_row_columns(operand))
                    .transpose()?
                    .into_iter()
                    .flatten(),
            );
        }
        Ok(columns)
    }

    /// Stops reading the observed columns, unless a summary among the `needed` inputs uses them and
    /// `is_known` does not have its value. `aliases` are further names of those columns.
    pub fn draw_observed_columns(
        &mut self,
        needed: &[usize],
        aliases: &[String],
        is_known: impl Fn(&str) -> bool,
    ) {
        let inputs = &self.scope.inputs;
        let sources = list_observed_sources(self.model, inputs).into_iter();
        let mut names: Vec<String> = sources.map(|input| inputs[input].name.clone()).collect();
        let renamed = self.renamed.iter().filter(|(name, _)| names.contains(name));
        let renamed: Vec<String> =
            renamed.map(|(_, column)| self.header.names()[*column].clone()).collect();
        names.extend(renamed.into_iter().chain(aliases.iter().cloned()));
        let is_summary = |input: &usize| {
            let function = inputs[*input].source.get_series_function();
            matches!(function, Some(SeriesFunction::Mean(_) | SeriesFunction::Variance(_)))
                && !is_known(&inputs[*input].name)
        };
        let summaries: Vec<usize> = needed.iter().copied().filter(is_summary).collect();
        if self
            .collect_dependencies(&summaries)
            .0
            .iter()
            .all(|&input| !names.contains(&inputs[input].name))
        {
            self.drawn_names = names;
        }
    }

    /// The columns that `.` stands for: those with no other use.
    pub fn list_unused_columns(&self, roots: &[usize]) -> Result<Vec<String>, Error> {
        let mut used = self.find_source_columns(roots)?;
        for x in &self.model.distribution.variables {
            used.extend(
                self.header
                    .find(&self.scope.inputs[x.input_index()].name)
                    .ok()
                    .flatten()
                    .filter(|_| !roots.contains(&x.input_index())),
            );
        }
        let unused = self.header.candidates().into_iter().filter(|column| !used.contains(column));
        Ok(unused.map(|column| self.header.names()[column].clone()).collect())
    }

    /// The column to read for each of the scope's inputs that is in `needed`.
    pub fn build_requests(&self, needed: &[usize]) -> Result<Vec<Option<Request>>, Error> {
        let mut requests = vec![None; self.scope.inputs.len()];
        // Observed variables come last, since a misspelt name is the more likely cause of an error.
        let variables = &self.model.distribution.variables;
        let (observed, others): (Vec<usize>, Vec<usize>) =
            needed.iter().partition(|&&input| variables.iter().any(|x| x.input_index() == input));
        for input in others.into_iter().chain(observed) {
            requests[input] = self.build_request(input)?;
        }
        Ok(requests)
    }

    /// The names in the model whose columns in `requests` have other names.
    pub fn list_aliases(&self, requests: &[Option<Request>]) -> ColumnAliases {
        let aliases = self.scope.inputs.iter().zip(requests).filter_map(|(input, request)| {
            let column = &self.header.names()[request.as_ref()?.index];
            (*column != input.name).then(|| (input.name.clone(), column.clone()))
        });
        ColumnAliases(aliases.collect())
    }

    /// Adds the inputs of `formulas`. Returns those that they read directly, and those that
    /// `at`, `average` and `derivative` may read and that have a column.
    pub fn add_formula_inputs(
        &mut self,
        aliases: &ColumnAliases,
        formulas: &[Formula],
    ) -> Result<[Vec<usize>; 2], Error> {
        let mut scope = aliases.build_report_scope(self.model, &self.scope.inputs);
        let (mut direct, mut optional) = (Vec::new(), Vec::new());
        for formula in formulas {
            direct.extend(find_column_inputs(&scope.lower(formula)?));
        }
        for operation in scope.row_operations.clone() {
            optional.extend(find_column_inputs(&operation.argument));
            for setting in operation.settings() {
                match &setting.value {
                    SettingValue::Formula(value) => optional.extend(find_column_inputs(value)),
                    // The frame rejects a comparison with text that no row has, and so this setting.
                    SettingValue::Text(text) => {
                        for input in
                            aliases.find_inputs(&setting.column.text, self.model, &scope.inputs)
                        {
                            let ModelInput { name, source, .. } = scope.inputs[input].clone();
                            if let InputSource::EqualsLevel(_) = source {
                                let source = InputSource::EqualsLevel(text.clone());
                                optional.push(add_input(&mut scope, &name, &setting.span, source));
                            }
                        }
                    }
                }
            }
        }
        self.scope.inputs = scope.inputs;
        optional.retain(|&input| self.find_source_columns(&[input]).is_ok());
        Ok([direct, optional])
    }

    pub fn is_observed_name(&self, name: &str) -> bool {
        let mut variables = self.model.distribution.variables.iter();
        variables.any(|x| self.model.scope.inputs[x.input_index()].name == name)
    }

    pub fn check_bindings_used(&self) -> Result<(), DesignError> {
        let is_unused = |name: &&String| self.scope.inputs.iter().all(|input| input.name != **name);
        let unused = self.renamed.iter().map(|(name, _)| name).find(is_unused);
        unused
            .map_or(Ok(()), |name| Err(DesignError::UnusedBinding { given: format!("{name}=...") }))
    }

    pub fn find_exact_column(&self, name: &str) -> Option<usize> {
        self.header.names().iter().position(|column_name| column_name == name)
    }

    pub fn check_constant_conflicts(&self) -> Result<(), Error> {
        if let Some(name) = self
            .scope
            .ambiguous_constants
            .iter()
            .find(|name| self.find_exact_column(&name.text).is_some())
        {
            return Err(DesignError::AmbiguousConstant {
                name: name.text.clone(),
                span: name.span.clone(),
            }
            .into());
        }
        Ok(())
    }
}
