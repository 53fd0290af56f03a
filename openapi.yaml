openapi: 3.1.0
info:
  title: Relatum
  summary: A photo and labelled boxes in, ranked triplets out.
  version: 0.2.0
paths:
  /v1/relationships:
    post:
      summary: Relationships
      description: Rank the triplets of one scene.
      operationId: relationships
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Answer'
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: The upload stalled.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: The body is too large.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: The request is invalid, or past a limit.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '429':
          description: The queue is full. Wait for `Retry-After`.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The device or the camera memory has failed, or the GPU's memory is full.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '504':
          description: The deadline passed.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - {}
      - key: []
      parameters:
      - name: X-Request-ID
        in: header
        description: Names the call in the server's log, and comes back in the reply.
        schema:
          type: string
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Request'
          multipart/form-data:
            schema:
              type: object
              properties:
                image:
                  type: string
                  format: binary
                request:
                  $ref: '#/components/schemas/Request'
              additionalProperties: false
            encoding:
              request:
                contentType: application/json
  /v1/relationships/batch:
    post:
      summary: Batch
      description: Answer several requests, with an error for each one that fails.
      operationId: batch
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/BatchResponse'
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: The upload stalled.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: The body is too large.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: The request is invalid, or past a limit.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '429':
          description: The queue is full. Wait for `Retry-After`.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The device or the camera memory has failed, or the GPU's memory is full.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '504':
          description: The deadline passed.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - {}
      - key: []
      parameters:
      - name: X-Request-ID
        in: header
        description: Names the call in the server's log, and comes back in the reply.
        schema:
          type: string
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                items:
                  type: array
                  items:
                    $ref: '#/components/schemas/Request'
              additionalProperties: false
              required:
              - items
  /v1/relationships/render:
    post:
      summary: Render
      description: Draw the answer over the photo.
      operationId: render
      responses:
        '200':
          description: The answer.
          content:
            image/png:
              schema:
                type: string
                format: binary
            application/octet-stream:
              schema:
                type: string
                format: binary
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: The upload stalled.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: The body is too large.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: The request is invalid, or past a limit.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '429':
          description: The queue is full. Wait for `Retry-After`.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The device or the camera memory has failed, or the GPU's memory is full.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '504':
          description: The deadline passed.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - {}
      - key: []
      parameters:
      - name: X-Request-ID
        in: header
        description: Names the call in the server's log, and comes back in the reply.
        schema:
          type: string
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Request'
          multipart/form-data:
            schema:
              type: object
              properties:
                image:
                  type: string
                  format: binary
                request:
                  $ref: '#/components/schemas/Request'
              additionalProperties: false
            encoding:
              request:
                contentType: application/json
  /v1/preview:
    post:
      summary: Preview
      description: 'Give a photo as the models see it: an upright JPEG, small enough to show and to resend.'
      operationId: preview
      responses:
        '200':
          description: The answer.
          content:
            image/jpeg:
              schema:
                type: string
                format: binary
            application/octet-stream:
              schema:
                type: string
                format: binary
          headers:
            X-Image-Size:
              description: The upright original's size, such as `4032x3024`, for `image_size`.
              schema:
                type: string
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: The upload stalled.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: The body is too large.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: The request is invalid, or past a limit.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '429':
          description: The queue is full. Wait for `Retry-After`.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The device or the camera memory has failed, or the GPU's memory is full.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '504':
          description: The deadline passed.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - {}
      - key: []
      parameters:
      - name: X-Request-ID
        in: header
        description: Names the call in the server's log, and comes back in the reply.
        schema:
          type: string
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              type: object
              properties:
                image:
                  type: string
                  format: binary
              additionalProperties: false
              required:
              - image
  /v1/models:
    get:
      summary: Models
      description: List the models, the device that each really runs on, and the limits.
      operationId: models
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Catalogue'
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - {}
      - key: []
  /v1/cameras/{id}:
    get:
      summary: Show Camera
      description: Show what is remembered of a camera.
      operationId: show_camera
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CameraSummary'
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: There is no memory of this camera.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The device or the camera memory has failed, or the GPU's memory is full.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - {}
      - key: []
    delete:
      summary: Forget Camera
      description: Delete a camera's memory.
      operationId: forget_camera
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      responses:
        '204':
          description: Done.
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: There is no memory of this camera.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The device or the camera memory has failed, or the GPU's memory is full.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - {}
      - key: []
  /health/live:
    get:
      summary: Live
      description: The port opens only after every model has run. This fails if the device does.
      operationId: live
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                type: object
                properties:
                  status:
                    const: ok
                additionalProperties: false
        '503':
          description: The device or the camera memory has failed, or the GPU's memory is full.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security: []
  /health/ready:
    get:
      summary: Ready
      description: The port opens only after every model has run. This fails if the device does.
      operationId: ready
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                type: object
                properties:
                  status:
                    const: ok
                additionalProperties: false
        '503':
          description: The device or the camera memory has failed, or the GPU's memory is full.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security: []
  /metrics:
    get:
      summary: Metrics
      description: Prometheus metrics.
      operationId: metrics
      responses:
        '200':
          description: The answer.
          content:
            text/plain:
              schema:
                type: string
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - {}
      - key: []
components:
  schemas:
    AttendedFrame:
      properties:
        time:
          format: date-time
          title: Time
          type: string
        memory:
          enum:
          - short
          - long
          title: Memory
          type: string
        weight:
          description: Its share of that memory's attention, over all objects.
          title: Weight
          type: number
      required:
      - time
      - memory
      - weight
      title: AttendedFrame
      type: object
    Attention:
      description: Where the model looked to score a predicate.
      properties:
        box:
          description: The pair's union, as `xyxy` pixels of `image_size`.
          items:
            anyOf:
            - type: integer
            - type: number
          title: Box
          type: array
        weights:
          description: Rows of a grid over that box; they sum to 1.
          items:
            items:
              type: number
            type: array
          title: Weights
          type: array
      required:
      - box
      - weights
      title: Attention
      type: object
    Attribute:
      properties:
        subject:
          $ref: '#/components/schemas/Entity'
        attribute:
          title: Attribute
          type: string
        score:
          title: Score
          type: number
      required:
      - subject
      - attribute
      - score
      title: Attribute
      type: object
    BankSummary:
      properties:
        frames:
          title: Frames
          type: integer
        entries:
          title: Entries
          type: integer
        capacity:
          description: Past this many entries, the oldest frames go.
          title: Capacity
          type: integer
        oldest:
          anyOf:
          - format: date-time
            type: string
          - type: 'null'
          title: Oldest
        newest:
          anyOf:
          - format: date-time
            type: string
          - type: 'null'
          title: Newest
      required:
      - frames
      - entries
      - capacity
      - oldest
      - newest
      title: BankSummary
      type: object
    BatchResponse:
      properties:
        items:
          description: In the order of the requests.
          items:
            anyOf:
            - $ref: '#/components/schemas/Answer'
            - $ref: '#/components/schemas/Failure'
          title: Items
          type: array
      required:
      - items
      title: BatchResponse
      type: object
    Camera:
      additionalProperties: false
      description: Which fixed camera took the photo, and when.
      properties:
        id:
          maxLength: 200
          minLength: 1
          title: Id
          type: string
        time:
          description: ISO 8601, with a zone.
          format: date-time
          title: Time
          type: string
      required:
      - id
      - time
      title: Camera
      type: object
    CameraReport:
      properties:
        id:
          title: Id
          type: string
        attended:
          description: The frames that were attended to most.
          items:
            $ref: '#/components/schemas/AttendedFrame'
          title: Attended
          type: array
      required:
      - id
      - attended
      title: CameraReport
      type: object
    CameraSummary:
      description: What is remembered of a camera. It is features, and never photos.
      properties:
        id:
          title: Id
          type: string
        short_term:
          $ref: '#/components/schemas/BankSummary'
        long_term:
          $ref: '#/components/schemas/BankSummary'
      required:
      - id
      - short_term
      - long_term
      title: CameraSummary
      type: object
    Catalogue:
      properties:
        models:
          items:
            $ref: '#/components/schemas/ModelInfo'
          title: Models
          type: array
        default:
          type: string
          description: The model of a request that names none.
          title: Default
        detector:
          description: Whether a request may leave out `objects`.
          title: Detector
          type: boolean
        limits:
          $ref: '#/components/schemas/Limits'
      required:
      - models
      - default
      - detector
      - limits
      title: Catalogue
      type: object
    Detect:
      additionalProperties: false
      description: Options for the detector, in a request without `objects`.
      properties:
        min_score:
          anyOf:
          - maximum: 1
            minimum: 0
            type: number
          - type: 'null'
          default: null
          description: Leave out less confident boxes.
          title: Min Score
        labels:
          anyOf:
          - items:
              maxLength: 200
              minLength: 1
              type: string
            maxItems: 200
            minItems: 1
            type: array
          - type: 'null'
          default: null
          description: Keep only these.
          title: Labels
      title: Detect
      type: object
    Entity:
      description: An object, with its label and box as the caller sent them.
      properties:
        index:
          description: Its position in `objects`.
          title: Index
          type: integer
        label:
          anyOf:
          - type: string
          - type: 'null'
          title: Label
        box:
          items:
            anyOf:
            - type: integer
            - type: number
          title: Box
          type: array
        id:
          anyOf:
          - maxLength: 1024
            type: string
          - type: integer
          - type: 'null'
          default: null
          title: Id
      required:
      - index
      - label
      - box
      title: Entity
      type: object
    Failure:
      description: A batch item that could not be answered.
      properties:
        id:
          anyOf:
          - maxLength: 1024
            type: string
          - type: integer
          - type: 'null'
          title: Id
        error:
          $ref: '#/components/schemas/Problem'
      required:
      - id
      - error
      title: Failure
      type: object
    Found:
      description: What one pattern of `find` matched.
      properties:
        count:
          description: Its matches, before `distinct` and `top_k`.
          title: Count
          type: integer
        without:
          description: The objects that fit its subject and are in no match.
          items:
            type: integer
          title: Without
          type: array
      required:
      - count
      - without
      title: Found
      type: object
    Limits:
      description: Past any of these a request is refused, never answered approximately.
      properties:
        max_body_bytes:
          default: 67108864
          description: Bytes in a request body.
          exclusiveMinimum: 0
          title: Max Body Bytes
          type: integer
        max_answer_bytes:
          default: 67108864
          description: Bytes in a JSON reply.
          exclusiveMinimum: 0
          title: Max Answer Bytes
          type: integer
        max_pixels:
          default: 80000000
          description: Pixels in a photo.
          exclusiveMinimum: 0
          title: Max Pixels
          type: integer
        max_objects:
          default: 500
          description: Objects in a scene.
          exclusiveMinimum: 0
          title: Max Objects
          type: integer
        max_batch_items:
          default: 64
          description: Items in a batch call.
          exclusiveMinimum: 0
          title: Max Batch Items
          type: integer
        max_crops:
          default: 2048
          description: Backbone passes for one scene.
          exclusiveMinimum: 0
          title: Max Crops
          type: integer
        max_new_phrases:
          default: 600
          description: Labels and predicates in a request that a model has no stored vector for.
          exclusiveMinimum: 0
          title: Max New Phrases
          type: integer
        max_cameras:
          default: 1000
          description: Cameras with a memory.
          exclusiveMinimum: 0
          title: Max Cameras
          type: integer
      title: Limits
      type: object
    ModelInfo:
      properties:
        name:
          title: Name
          type: string
        description:
          title: Description
          type: string
        predicates:
          items:
            type: string
          title: Predicates
          type: array
        attributes:
          items:
            type: string
          title: Attributes
          type: array
        needs_image:
          title: Needs Image
          type: boolean
        has_attention:
          title: Has Attention
          type: boolean
        has_memory:
          title: Has Memory
          type: boolean
        device:
          description: Where its backbone runs; `cpu` for a model without one.
          title: Device
          type: string
        precision:
          title: Precision
          type: string
        checksum:
          description: It changes whenever the model's files do.
          title: Checksum
          type: string
        thresholds:
          additionalProperties:
            type: number
          default: {}
          description: The least score at which `find` matches each trained predicate.
          title: Thresholds
          type: object
        other_threshold:
          anyOf:
          - type: number
          - type: 'null'
          default: null
          description: That of any other phrase.
          title: Other Threshold
      required:
      - name
      - description
      - predicates
      - attributes
      - needs_image
      - has_attention
      - has_memory
      - device
      - precision
      - checksum
      title: ModelInfo
      type: object
    Notice:
      description: 'A warning: the request was answered, but perhaps not as the caller meant it.'
      properties:
        code:
          title: Code
          type: string
        field:
          title: Field
          type: string
        message:
          title: Message
          type: string
      required:
      - code
      - field
      - message
      title: Notice
      type: object
    Object:
      additionalProperties: false
      description: One labelled box.
      properties:
        label:
          anyOf:
          - maxLength: 200
            minLength: 1
            type: string
          - type: 'null'
          default: null
          description: A name, such as `person`. Only `cat-open` takes a box without one.
          title: Label
        box:
          description: Four numbers, read as `box_format` says.
          items:
            type: number
          maxItems: 4
          minItems: 4
          title: Box
          type: array
        score:
          default: 1.0
          description: The detector's confidence.
          maximum: 1
          minimum: 0
          title: Score
          type: number
        id:
          anyOf:
          - maxLength: 1024
            type: string
          - type: integer
          - type: 'null'
          default: null
          description: Your own name for the object, echoed.
          title: Id
        index:
          anyOf:
          - minimum: 0
            type: integer
          - type: 'null'
          default: null
          description: Ignored, so that a response's objects can be sent back as they are.
          title: Index
      required:
      - box
      title: Object
      type: object
    Pattern:
      additionalProperties: false
      description: Something to find. A part that is left out matches anything.
      properties:
        subject:
          anyOf:
          - maxLength: 200
            minLength: 1
            type: string
          - type: 'null'
          default: null
          description: It also finds synonyms and kinds.
          title: Subject
        predicate:
          anyOf:
          - maxLength: 200
            type: string
          - type: 'null'
          default: null
          title: Predicate
        object:
          anyOf:
          - maxLength: 200
            minLength: 1
            type: string
          - type: 'null'
          default: null
          title: Object
        min_score:
          anyOf:
          - maximum: 1
            minimum: 0
            type: number
          - type: 'null'
          default: null
          description: The request's if that is sent, and else the model's threshold.
          title: Min Score
      title: Pattern
      type: object
    Problem:
      properties:
        type:
          default: about:blank
          title: Type
          type: string
        title:
          title: Title
          type: string
        status:
          title: Status
          type: integer
        detail:
          description: What is wrong, and how to fix the call.
          title: Detail
          type: string
        code:
          description: A stable name for the kind of problem.
          title: Code
          type: string
        field:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          description: The path of the field at fault.
          title: Field
      required:
      - title
      - status
      - detail
      - code
      title: Problem
      type: object
    Request:
      additionalProperties: false
      description: A photo, its objects, and what to say about them.
      properties:
        id:
          anyOf:
          - maxLength: 1024
            type: string
          - type: integer
          - type: 'null'
          default: null
          description: Echoed.
          title: Id
        image:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          description: Base64, or a `data:` URL.
          title: Image
        objects:
          anyOf:
          - items:
              $ref: '#/components/schemas/Object'
            type: array
          - type: 'null'
          default: null
          description: Leave out to have the server detect them.
          title: Objects
        box_format:
          default: xyxy
          enum:
          - xyxy
          - xywh
          - cxcywh
          title: Box Format
          type: string
        normalized:
          default: false
          description: Boxes are fractions of the frame.
          title: Normalized
          type: boolean
        image_size:
          anyOf:
          - items:
              maximum: 1000000
              minimum: 1
              type: integer
            maxItems: 2
            minItems: 2
            type: array
          - type: 'null'
          default: null
          description: '`[width, height]` of the frame that the boxes are in. The upright image''s by
            default; required without `image`.'
          title: Image Size
        model:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          description: 'The server''s default: `cat-open`, unless it was set otherwise.'
          title: Model
        top_k:
          default: 10
          description: The most triplets to return.
          maximum: 10000
          minimum: 1
          title: Top K
          type: integer
        min_score:
          default: 0.0
          description: Leave out triplets that score less.
          maximum: 1
          minimum: 0
          title: Min Score
          type: number
        predicates_per_pair:
          default: 1
          description: Up to the model's predicates.
          maximum: 10000
          minimum: 1
          title: Predicates Per Pair
          type: integer
        predicates:
          anyOf:
          - items:
              maxLength: 200
              type: string
            maxItems: 2000
            minItems: 1
            type: array
          - type: 'null'
          default: null
          description: Choose among these; for `cat-open`, any phrases. Scores are not renormalised.
          title: Predicates
        find:
          anyOf:
          - items:
              $ref: '#/components/schemas/Pattern'
            maxItems: 200
            minItems: 1
            type: array
          - type: 'null'
          default: null
          description: 'In place of `predicates`: give the triplets that match these patterns.'
          title: Find
        distinct:
          anyOf:
          - type: boolean
          - type: 'null'
          default: null
          description: Leave out triplets that restate better ones. True unless `pairs` is sent.
          title: Distinct
        detect:
          anyOf:
          - $ref: '#/components/schemas/Detect'
          - type: 'null'
          default: null
        specificity:
          default: 0.0
          description: Higher favours rare predicates (`ride`) over common ones (`on`).
          maximum: 1
          minimum: 0
          title: Specificity
          type: number
        pairs:
          anyOf:
          - items:
              items:
                minimum: 0
                type: integer
              maxItems: 2
              minItems: 2
              type: array
            type: array
          - type: 'null'
          default: null
          description: '`[subject, object]` indices that you know to be related. All by default.'
          title: Pairs
        attention:
          default: false
          description: Give each triplet its attention map.
          title: Attention
          type: boolean
        attributes:
          default: false
          description: Also give states and attributes.
          title: Attributes
          type: boolean
        min_attribute_score:
          default: 0.5
          description: Leave out attributes that score less.
          maximum: 1
          minimum: 0
          title: Min Attribute Score
          type: number
        camera:
          anyOf:
          - $ref: '#/components/schemas/Camera'
          - type: 'null'
          default: null
          description: Refine boxes with its memory.
      title: Request
      type: object
      examples:
      - objects:
        - label: person
          box:
          - 20
          - 15
          - 365
          - 512
        - label: jacket
          box:
          - 20
          - 150
          - 365
          - 512
        - label: helmet
          box:
          - 278
          - 343
          - 512
          - 512
        - label: logo
          box:
          - 133
          - 348
          - 210
          - 425
        top_k: 2
        model: spatial
        image_size:
        - 512
        - 512
    ScoredEntity:
      description: An object that the server detected or refined.
      properties:
        index:
          description: Its position in `objects`.
          title: Index
          type: integer
        label:
          anyOf:
          - type: string
          - type: 'null'
          title: Label
        box:
          items:
            anyOf:
            - type: integer
            - type: number
          title: Box
          type: array
        id:
          anyOf:
          - maxLength: 1024
            type: string
          - type: integer
          - type: 'null'
          default: null
          title: Id
        score:
          title: Score
          type: number
      required:
      - index
      - label
      - box
      - score
      title: ScoredEntity
      type: object
    Triplet:
      properties:
        subject:
          $ref: '#/components/schemas/Entity'
        predicate:
          title: Predicate
          type: string
        object:
          $ref: '#/components/schemas/Entity'
        score:
          description: The chance that a person labelling the photo writes this.
          title: Score
          type: number
        attention:
          anyOf:
          - $ref: '#/components/schemas/Attention'
          - type: 'null'
          default: null
          description: With `attention`.
      required:
      - subject
      - predicate
      - object
      - score
      title: Triplet
      type: object
    Answer:
      properties:
        id:
          anyOf:
          - maxLength: 1024
            type: string
          - type: integer
          - type: 'null'
          title: Id
        model:
          title: Model
          type: string
        image_size:
          description: '`[width, height]` of the frame of the boxes.'
          items:
            type: integer
          title: Image Size
          type: array
        warnings:
          items:
            $ref: '#/components/schemas/Notice'
          title: Warnings
          type: array
        labels:
          additionalProperties:
            anyOf:
            - type: string
            - type: 'null'
          description: The trained label that each label was read as; null where it is unknown.
          title: Labels
          type: object
        predicates:
          anyOf:
          - additionalProperties:
              anyOf:
              - type: string
              - type: 'null'
            type: object
          - type: 'null'
          default: null
          description: 'With `predicates`: the trained predicate that each one means, or null.'
          title: Predicates
        triplets:
          description: Best first.
          items:
            $ref: '#/components/schemas/Triplet'
          title: Triplets
          type: array
        found:
          anyOf:
          - items:
              $ref: '#/components/schemas/Found'
            type: array
          - type: 'null'
          default: null
          description: 'With `find`: an entry for each pattern.'
          title: Found
        attributes:
          anyOf:
          - items:
              $ref: '#/components/schemas/Attribute'
            type: array
          - type: 'null'
          default: null
          description: With `attributes`; best first.
          title: Attributes
        objects:
          anyOf:
          - items:
              $ref: '#/components/schemas/ScoredEntity'
            type: array
          - type: 'null'
          default: null
          description: Where detected or refined.
          title: Objects
        camera:
          anyOf:
          - $ref: '#/components/schemas/CameraReport'
          - type: 'null'
          default: null
          description: With `camera`.
      required:
      - id
      - model
      - image_size
      - warnings
      - labels
      - triplets
      title: Answer
      type: object
      examples:
      - id: null
        model: spatial
        image_size:
        - 512
        - 512
        warnings: []
        labels:
          person: person
          jacket: jacket
          helmet: helmet
          logo: logo
        triplets:
        - subject:
            index: 0
            label: person
            box:
            - 20
            - 15
            - 365
            - 512
            id: null
          predicate: wear
          object:
            index: 1
            label: jacket
            box:
            - 20
            - 150
            - 365
            - 512
            id: null
          score: 0.7923052328401415
        - subject:
            index: 3
            label: logo
            box:
            - 133
            - 348
            - 210
            - 425
            id: null
          predicate: 'on'
          object:
            index: 0
            label: person
            box:
            - 20
            - 15
            - 365
            - 512
            id: null
          score: 0.24663557487706542
  securitySchemes:
    key:
      type: http
      scheme: bearer
