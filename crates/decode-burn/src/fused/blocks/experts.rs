//! A mixture of experts, in five launches: the router's logits, its picks, two products and their weighted sum.

use burn_cubecl::cubecl::prelude::Client;
use burn_cubecl::cubecl::server::Handle;
use decode_checkpoint::{self as checkpoint, Mlp, Norm, NormKind, Residual, Router, Routing, SharedExpert};

use super::work::require;
use crate::Result;
use crate::fused::gpu::Gpu;
use crate::fused::kernels::call::DeviceCall;
use crate::fused::kernels::experts::{Combine, MOST_EXPERTS, Route, Routes};
use crate::fused::kernels::product::After;
use crate::fused::projection::{ExpertProjections, Projection};

#[derive(Debug)]
pub(crate) struct Experts {
    /// The router's, and then that of the shared expert's gate.
    logits: Projection,
    route: Route,
    /// What [`Route::launch`] takes.
    constants: Handle,
    up: ExpertProjections,
    down: ExpertProjections,
    combine: Combine,
}

impl Experts {
    /// Takes the whole step, with the norms and scales of `residual`.
    pub(crate) fn load(gpu: &Gpu, residual: &Residual, source: &checkpoint::Experts) -> Result<Self> {
        let checkpoint::Experts { router, before, experts, after, shared } = source;
        let Router { norm, logits, active, routing, scales } = router;
        let routes = Routes { experts: experts.len(), active: *active, has_shared: shared.is_some() };
        require(routes.experts <= MOST_EXPERTS, &format!("more than {MOST_EXPERTS} experts in a layer"))?;

        let routed_norm = input_norm(residual, before)?;
        let mut mlps: Vec<_> = experts.iter().map(|expert| (routed_norm, expert)).collect();
        let (mut shared_after, mut shared_gate) = (&None, None);
        if let Some(SharedExpert { before, mlp, after, gate }) = shared {
            mlps.push((input_norm(residual, before)?, mlp));
            (shared_after, shared_gate) = (after, gate.as_ref());
        }
        require(shared_gate.is_none() || norm.is_none(), "a gated shared expert beside a router with a norm")?;
        let logits: Vec<_> = [logits].into_iter().chain(shared_gate).collect();

        let (is_sigmoid, is_normalised, bias) = match routing {
            Routing::Softmax { normalised } => (false, *normalised, &[][..]),
            Routing::Sigmoid { bias, normalised } => (true, *normalised, &bias[..]),
        };
        let (up, down) = load_mlps(gpu, &mlps, routes.active)?;
        Ok(Self {
            logits: Projection::load(gpu, input_norm(residual, norm)?, &logits, After::default())?,
            route: Route { routes, is_sigmoid, is_normalised, has_gate: shared_gate.is_some() },
            constants: gpu.upload(&[scales, bias].concat())?,
            combine: load_combine(gpu, routes, down.width(), [after, shared_after], residual)?,
            up,
            down,
        })
    }

    /// The bytes of each buffer that [`run`](Self::run) works in.
    pub(crate) fn room(&self, nodes: usize) -> [usize; 4] {
        let routes = self.route.routes;
        let outputs = (nodes * self.logits.width()).max(routes.picks(nodes) * self.down.width());
        let inner = routes.picks(nodes) * self.up.width();
        [outputs, inner, routes.pick_words(nodes), routes.job_words(nodes)].map(|words| 4 * words)
    }

    pub(crate) fn compile(&self, client: &Client) {
        self.logits.compile(client);
        self.up.compile(client);
        self.down.compile(client);
    }

    pub(crate) fn run(&self, client: &Client, call: &DeviceCall, states: &Handle, scratch: [&Handle; 4]) {
        let [outputs, inner, picks, jobs] = scratch;
        self.logits.apply(client, call.nodes(), states, outputs);
        let jobs = self.route.launch(client, call, [outputs, &self.constants], [picks, jobs]);
        self.up.apply(client, jobs, self.route.routes.picks(1), states, inner);
        self.down.apply(client, jobs, 1, inner, outputs);
        self.combine.launch(client, call, [picks, outputs], states);
    }
}

/// The norm of the block or that of one of its parts. A product applies only one.
fn input_norm<'a>(residual: &'a Residual, own: &'a Option<Norm>) -> Result<Option<&'a Norm>> {
    require(residual.before.is_none() || own.is_none(), "two norms in a row before its experts")?;
    Ok(residual.before.as_ref().or(own.as_ref()))
}

/// The two halves of some MLPs, each of which comes with the norm before it.
fn load_mlps(
    gpu: &Gpu,
    mlps: &[(Option<&Norm>, &Mlp)],
    active: usize,
) -> Result<(ExpertProjections, ExpertProjections)> {
    let kind = |&(norm, mlp): &(Option<&Norm>, &Mlp)| {
        (norm.map(|norm| (norm.kind, norm.epsilon)), mlp.activation, mlp.gate.is_some())
    };
    let are_alike = mlps.iter().all(|mlp| kind(mlp) == kind(&mlps[0]));
    require(are_alike, "experts that differ in their activation, their gate or the kind of their norm")?;

    let (mut ups, mut downs) = (Vec::new(), Vec::new());
    for &(norm, Mlp { gate, up, down, activation: _ }) in mlps {
        ups.extend(gate.iter().chain([up]).map(|part| (norm, part)));
        downs.push((None, down));
    }
    let (_, activation, is_gated) = kind(&mlps[0]);
    let activated = After { activation: Some(activation), is_gated, ..After::default() };
    let up = ExpertProjections::load(gpu, &ups, activated, active)?;
    Ok((up, ExpertProjections::load(gpu, &downs, After::default(), active)?))
}

fn load_combine(
    gpu: &Gpu,
    routes: Routes,
    hidden: usize,
    [routed, shared]: [&Option<Norm>; 2],
    &Residual { before: _, block: _, ref after, scale, state_scale }: &Residual,
) -> Result<Combine> {
    let norms = [routed, shared, after].map(Option::as_ref);
    let are_plain = norms.iter().flatten().all(|norm| norm.kind == NormKind::Rms && norm.bias.is_none());
    require(are_plain, "a norm with a mean or a bias after its experts")?;
    let factors: Vec<_> = norms.iter().flatten().flat_map(|norm| norm.weight.iter().copied()).collect();
    let factors = (!factors.is_empty()).then(|| gpu.upload(&factors)).transpose()?;
    let epsilons = norms.map(|norm| norm.map(|norm| norm.epsilon));
    Ok(Combine { routes, hidden, epsilons, factors, scale, state_scale })
}
