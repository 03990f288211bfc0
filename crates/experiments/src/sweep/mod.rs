//! Parameter sweeps: one study, repeated for each combination of several parameters' values.

mod charts;

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use ceilnet_figures::Chart;
use serde_json::Value;

use self::charts::merge_charts;
use crate::study::check_cell_count;
use crate::{Plan, Row, Study, Table};

/// A parameter and the values that it takes in a sweep.
#[derive(Clone, Debug, PartialEq)]
pub struct Dimension {
    /// The parameter's name, which is also that of its column.
    pub name: String,
    /// The values as the table shows them: distinct numbers, strings, booleans or null.
    pub values: Vec<Value>,
}

/// Calls `create_study` with the value indices of each combination of `dimensions`, and returns a
/// study that runs all the results. The last dimension varies fastest.
///
/// Each dimension with several values is a column of the table. A row is the same as in a run of
/// its combination alone.
pub(crate) fn build_sweep<S: Study + Send + 'static>(
    dimensions: &[Dimension],
    create_study: impl Fn(&[usize]) -> Result<S>,
) -> Result<Box<dyn Study + Send>> {
    let mut variant_count = 1usize;
    for Dimension { name, values } in dimensions {
        ensure!(!values.is_empty(), "`{name}` must not be an empty list");
        let mut seen_values = HashSet::new();
        if let Some(value) = values.iter().find(|value| !seen_values.insert(*value)) {
            bail!("`{name}` lists {value} twice");
        }
        variant_count = variant_count.saturating_mul(values.len());
    }
    check_cell_count(variant_count)?;
    let is_swept = |dimension: &Dimension| dimension.values.len() > 1;
    let create_variant = |mut variant_index: usize| {
        let mut indices = vec![0; dimensions.len()];
        for (index, Dimension { values, .. }) in indices.iter_mut().zip(dimensions).rev() {
            (*index, variant_index) = (variant_index % values.len(), variant_index / values.len());
        }
        let swept = dimensions.iter().zip(&indices).filter(|(dimension, _)| is_swept(dimension));
        let values =
            swept.map(|(dimension, &i)| (dimension.name.clone(), dimension.values[i].clone()));
        Ok(Variant { values: values.collect(), study: create_study(&indices)? })
    };
    let mut variants = (0..variant_count).map(create_variant).collect::<Result<Vec<_>>>()?;
    if variant_count == 1 {
        return Ok(Box::new(variants.remove(0).study));
    }
    let dimensions = dimensions.iter().filter(|dimension| is_swept(dimension)).cloned().collect();
    Ok(Box::new(Sweep { dimensions, variants }))
}

struct Sweep<S> {
    /// Each has several values.
    dimensions: Vec<Dimension>,
    variants: Vec<Variant<S>>,
}

/// The study at one combination of the swept parameters.
struct Variant<S> {
    values: Row,
    study: S,
}

impl<S: Study> Sweep<S> {
    /// Calls `build` with each variant's study and rows, and returns its values with the result.
    fn map_variants<T>(&self, table: &Table, build: impl Fn(&S, &Table) -> T) -> Vec<(&Row, T)> {
        let is_same_variant = |a: &Row, b: &Row| {
            self.dimensions.iter().all(|Dimension { name, .. }| a.get(name) == b.get(name))
        };
        let pairs = self.variants.iter().zip(table.rows.chunk_by(is_same_variant));
        pairs
            .map(|(variant, rows)| {
                (&variant.values, build(&variant.study, &Table { rows: rows.into() }))
            })
            .collect()
    }
}

impl<S: Study> Study for Sweep<S> {
    fn name(&self) -> &'static str {
        self.variants[0].study.name()
    }

    fn summary_columns(&self) -> Vec<&str> {
        let columns = self.variants[0].study.summary_columns();
        let names = self.dimensions.iter().map(|dimension| dimension.name.as_str());
        // An empty list already selects every column.
        let omitted_names = names.filter(|name| !columns.is_empty() && !columns.contains(name));
        omitted_names.chain(columns.iter().copied()).collect()
    }

    fn plan(&self) -> Result<Plan<'_>> {
        self.plan_from_pilot(&self.run_pilot()?)
    }

    fn run_pilot(&self) -> Result<Value> {
        self.variants.iter().map(|variant| variant.study.run_pilot()).collect()
    }

    fn plan_from_pilot(&self, pilot: &Value) -> Result<Plan<'_>> {
        let mut plan = Plan::default();
        for (index, Variant { values, study }) in self.variants.iter().enumerate() {
            plan.append_plan(study.plan_from_pilot(&pilot[index])?, values)?;
        }
        Ok(plan)
    }

    fn chart(&self, table: &Table) -> Chart {
        merge_charts(&self.dimensions, self.map_variants(table, S::chart))
    }

    fn get_chart_name(&self, table: &Table) -> String {
        self.variants[0].study.get_chart_name(table)
    }

    fn build_additional_charts(&self, table: &Table) -> Vec<(String, Chart)> {
        let mut groups: Vec<(String, Vec<(&Row, Chart)>)> = Vec::new();
        for (values, charts) in self.map_variants(table, S::build_additional_charts) {
            for (name, chart) in charts {
                match groups.iter_mut().find(|(group_name, _)| *group_name == name) {
                    Some((_, group)) => group.push((values, chart)),
                    None => groups.push((name, vec![(values, chart)])),
                }
            }
        }
        let merge_group = |(name, charts)| (name, merge_charts(&self.dimensions, charts));
        groups.into_iter().map(merge_group).collect()
    }
}
