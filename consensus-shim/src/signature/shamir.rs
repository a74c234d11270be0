//! Shamir's secret sharing. Replica i holds the polynomial's value at i + 1.

use chacha::{ChaCha20Rng, rand_core::RngCore};
use ff::{BatchInvert, PrimeField};

use super::KeyPlan;
use crate::ReplicaId;

/// Uniform, and not zero.
pub(super) fn random<F: PrimeField>(rng: &mut ChaCha20Rng) -> F {
    loop {
        let mut candidate = F::Repr::default();
        rng.fill_bytes(candidate.as_mut());
        if let Some(scalar) = F::from_repr_vartime(candidate).filter(|it| !it.is_zero_vartime()) {
            return scalar;
        }
    }
}

/// Reads what [`PrimeField::to_repr`] gave.
pub(super) fn read<F: PrimeField>(bytes: &[u8]) -> Option<F> {
    let mut repr = F::Repr::default();
    (bytes.len() == repr.as_ref().len()).then(|| repr.as_mut().copy_from_slice(bytes))?;
    F::from_repr(repr).into()
}

/// A share for each replica. Any quorum's give `secret`.
pub(super) fn split<F: PrimeField>(secret: F, plan: &KeyPlan, rng: &mut ChaCha20Rng) -> Vec<F> {
    let coefficients: Vec<F> = (1..plan.quorum())
        .map(|_| random(rng))
        .chain([secret])
        .collect();
    let value_at = |x: F| {
        coefficients
            .iter()
            .fold(F::ZERO, |sum, next| sum * x + next)
    };
    (1..=plan.replicas.into())
        .map(|x: u64| value_at(x.into()))
        .collect()
}

/// Lagrange's coefficient for each of `signers`, or `None` if one is named twice.
pub(super) fn coefficients<F: PrimeField>(signers: &[ReplicaId]) -> Option<Vec<F>> {
    signers.is_sorted_by(|one, next| one < next).then_some(())?;
    let places: Vec<_> = signers
        .iter()
        .map(|id| F::from(u64::from(id.0) + 1))
        .collect();
    let denominator = |(index, own): (usize, &F)| {
        let others = places[..index].iter().chain(&places[index + 1..]);
        others.fold(*own, |product, other| product * (*other - own))
    };
    let mut inverses: Vec<_> = places.iter().enumerate().map(denominator).collect();
    inverses.iter_mut().batch_invert();
    let numerator: F = places.iter().product();
    Some(
        inverses
            .into_iter()
            .map(|inverse| numerator * inverse)
            .collect(),
    )
}
