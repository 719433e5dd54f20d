FROM python:3.13-slim
COPY requirements.txt shop.py /app/
RUN ["python", "-m", "pip", "install", "--no-cache-dir", "--requirement", "/app/requirements.txt"]
USER 65532:65532
ENTRYPOINT ["python", "/app/shop.py"]
