"""All that runs in an image but `loading`: the job, the trainers, programs and inference."""
