"""What a member's answer to a dry run says of a chart."""

import pytest

from navarch.kube import ApiError
from navarch.preview.charts.refusals import is_allocated, is_servers_trouble, names_fields

TAKEN = {
    "field": "spec.ports[0].nodePort",
    "message": "Invalid value: 30080: provided port is already allocated",
}
WRONG = {"field": "spec.type", "message": 'Unsupported value: "Wrong"'}
ANSWERS = {
    "a field error": (422, "", [WRONG], {names_fields}),
    "a policy's denial": (422, "", [{"message": "nothing may run in default"}], set()),
    "a webhook's denial": (400, "admission webhook denied the request", [], set()),
    "a port that is taken": (422, "", [TAKEN], {names_fields, is_allocated}),
    "that and a field error": (422, "", [TAKEN, WRONG], {names_fields}),
    "a busy server": (429, "", [], {is_servers_trouble}),
    "a webhook that is down": (500, "failed calling webhook", [], {is_servers_trouble}),
    "an apply with an unknown field": (500, "failed to create typed patch object", [], set()),
}


@pytest.mark.parametrize(("code", "message", "causes", "verdicts"), ANSWERS.values(), ids=ANSWERS)
def test_an_answer(code, message, causes, verdicts):
    error = ApiError(code, {"message": message, "details": {"causes": causes}})
    assert {test for test in (is_allocated, is_servers_trouble, names_fields) if test(error)} == verdicts
