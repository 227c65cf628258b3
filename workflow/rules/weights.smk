rule weights:
    """Fetch pretrained weights into the shared cache, unless they are there, and copy them here."""
    output:
        "resources/weights/{weights}/weights.json",
        "resources/weights/{weights}/model.safetensors",
    log:
        "logs/weights/{weights}.log",
    localrule: True
    conda:
        HOST
    params:
        name=ask(params.weights_name),
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.environments weights {params.name:q} 2> {log:q}'
