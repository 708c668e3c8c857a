import warnings

import hf_lengthreward as hlr
from hf_lengthreward.core.kernels import simd
from hf_lengthreward.core.kernels.builds import Build
from tests.tiny import tiny_batch, tiny_model


def warnings_of(*models):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for model in models:
            hlr.enable(model).generate(**tiny_batch(1), num_beams=2, max_new_tokens=2)
    return [str(each.message) for each in caught]


def test_float16_on_a_cpu_gets_one_warning_whose_cure_works(monkeypatch):
    monkeypatch.setattr(simd, "build", simd.build._replace(fault=""))
    model = tiny_model().half()
    assert ["call model.float()" in each for each in warnings_of(model, model)] == [True]
    assert warnings_of(tiny_model().half().float()) == []


def test_missing_kernels_get_one_warning_unless_they_are_turned_off(monkeypatch):
    monkeypatch.setattr(simd, "library", None)
    monkeypatch.setattr(simd, "build", Build("torch"))
    assert warnings_of(tiny_model()) == []
    monkeypatch.setattr(simd, "build", Build("torch", fault="the cause: the cure"))
    model = tiny_model()
    assert [each.endswith("because the cause: the cure") for each in warnings_of(model, model)] == [True]
